// The log of the client of YARN's distributed shell.

#include "fuzz/target.hpp"
#include "submit/client_log.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  submit::ClientLog log([](std::string_view) {}, 4096, 4);
  for (const std::string_view line : split(input, "\n")) log.read(line);
  if (const auto& id = log.application())
    expect(id->find_first_not_of("application_0123456789") == std::string::npos,
           "an id is safe in a command");
}

const Named target("yarn_log", run);

}  // namespace
}  // namespace gradwire::fuzz
