// A byte of options, and a table with the label y. What is learned from it then reads a later file.

#include <array>

#include <gradwire/csv.hpp>

#include "data/csv/open_csv.hpp"
#include "fuzz/samples.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  constexpr std::array encodings{"UTF-8", "UTF-8", "UTF-16", "WINDOWS-1252"};
  const std::uint8_t choice = take_byte(input);
  CsvOptions options{.label = "y", .format = {.encoding = encodings[choice % 4]}};
  if ((choice & 4U) != 0) options.format.decimal = ',';
  if ((choice & 8U) != 0) options.format.header_line = 2;
  if ((choice & 16U) != 0) options.validation.fraction = 0.3;
  if ((choice & 32U) != 0) options.numbers = {"y"};
  const std::uint64_t memory_bytes = (choice & 64U) != 0 ? 64 : 1 << 20;

  const std::vector<std::string_view> files = split(input);
  const CsvSplits data = csv::open_within({file_with(files.front(), "table.csv")}, options, memory_bytes);
  const Batch batch = first_samples(*data.train);
  expect_finite(batch);
  if (data.classes > 0) expect_below(batch["y"], data.classes);

  CsvReader later(file_with(files.back(), "later.csv"), data.columns, options.format);
  expect_finite(later.next(64).batch);
}

const Named target("csv", run);

}  // namespace
}  // namespace gradwire::fuzz
