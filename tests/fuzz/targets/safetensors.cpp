// A file as it is, or after a byte other than zero as tensor_file.hpp has it.

#include <algorithm>

#include "fuzz/target.hpp"
#include "fuzz/tensor_file.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const bool is_whole = take_byte(input) == 0;
  const Safetensors content =
      is_whole ? read_safetensors(file_with(input, "whole.safetensors")) : tensors_in(input);
  const Safetensors again = read_safetensors(signed_file_with(content, "again.safetensors"), Checksum::yes);
  expect(again.metadata == content.metadata, "metadata survives being written");
  for (const auto& [name, tensor] : content.tensors) {
    expect(tensor.bytes().size() <= 2 * input.size(), "a tensor is no larger than its file, widened");
    expect(std::ranges::equal(again.tensors.at(name).bytes(), tensor.bytes()),
           "tensors survive being written");
  }
}

const Named target("safetensors", run);

}  // namespace
}  // namespace gradwire::fuzz
