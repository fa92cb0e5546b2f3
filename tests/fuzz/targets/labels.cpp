// The file of `predict --labels`, for three classes.

#include "cli/labels_file.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  for (const std::string& label : cli::read_labels(file_with(input, "labels"), 3))
    expect(!label.empty() && label.find_first_of("\r\n") == std::string::npos, "a label is one line");
}

const Named target("labels", run);

}  // namespace
}  // namespace gradwire::fuzz
