// Two IDX files, gzipped or not: inputs and labels.

#include "fuzz/arrays.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const std::vector<std::string_view> files = split(input);
  file_with(files.back(), "idx/train-labels-idx1-ubyte");
  read_arrays(file_with(files.front(), "idx/train-images-idx3-ubyte"));
}

const Named target("idx", run);

}  // namespace
}  // namespace gradwire::fuzz
