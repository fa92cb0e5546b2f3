// One more than the number of numeric columns, or zero, and then libsvm or Criteo's format, gzipped or not.

#include <gradwire/click_log.hpp>

#include "fuzz/samples.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  ClickLogOptions options;
  if (const int numeric = take_byte(input); numeric > 0) options.numeric_columns = numeric - 1;
  const ClickLog log = open_click_log(file_with(input, "clicks"), options);
  const auto reader = log.train->open({.batch = 4});
  while (const std::unique_ptr<Dataset> chunk = reader->next()) expect_finite(first_samples(*chunk));
}

const Named target("click_log", run);

}  // namespace
}  // namespace gradwire::fuzz
