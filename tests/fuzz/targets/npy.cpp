// Two .npy files: inputs and targets.

#include "fuzz/arrays.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const std::vector<std::string_view> files = split(input);
  file_with(files.back(), "npy/y_train.npy");
  read_arrays(file_with(files.front(), "npy/x_train.npy"));
}

const Named target("npy", run);

}  // namespace
}  // namespace gradwire::fuzz
