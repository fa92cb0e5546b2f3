// A byte that chooses the file's extension, and then text or tokens.

#include <array>

#include <gradwire/text.hpp>

#include "fuzz/samples.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  constexpr std::array names{"corpus.txt", "corpus.bin", "corpus.npy"};
  const char* const name = names[take_byte(input) % names.size()];
  const DataSplits data = open_text(file_with(input, name), {.length = 3});
  expect_below(first_samples(*data.train, 4)["y"], data.classes);
}

const Named target("tokens", run);

}  // namespace
}  // namespace gradwire::fuzz
