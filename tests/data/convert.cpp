// Writes what gradwire reads from a .npy file, a safetensors file or a data folder as a safetensors file, for
// tests/process/test_formats.py to compare with what NumPy and the safetensors package read.
//
//     convert OUTPUT INPUT...

#include <fmt/core.h>

#include <numeric>

#include <gradwire/arrays.hpp>
#include <gradwire/data.hpp>
#include <gradwire/error.hpp>

#include "tensor/safetensors.hpp"

namespace {

namespace gw = gradwire;

void add_split(gw::Safetensors& content, const std::string& name, const gw::Dataset& split) {
  std::vector<std::int64_t> all(split.size());
  std::iota(all.begin(), all.end(), 0);
  const gw::Batch batch = split.get(all);
  for (const auto& [field, tensor] : batch.fields())
    content.tensors[fmt::format("{}_{}", field, name)] = tensor;
}

gw::Safetensors read_any(const std::filesystem::path& input) {
  if (input.extension() == ".npy") return {.tensors = {{input.stem(), gw::load_npy(input)}}};
  if (input.extension() == ".safetensors") return gw::read_safetensors(input);
  const gw::DataSplits data = gw::open_dataset(input);
  gw::Safetensors content{.metadata = {{"input", to_string(data.input)},
                                       {"classes", std::to_string(data.classes)},
                                       {"scale", fmt::format("{}", data.preprocessing.scale)},
                                       {"mean", fmt::format("{}", data.preprocessing.mean)},
                                       {"deviation", fmt::format("{}", data.preprocessing.deviation)}}};
  add_split(content, "train", *data.train);
  if (data.test) add_split(content, "test", *data.test);
  return content;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  gw::Safetensors all;
  int status = 0;
  for (int i = 2; i < argc; ++i) {
    try {
      gw::Safetensors content = read_any(argv[i]);
      all.tensors.merge(content.tensors);
      all.metadata.merge(content.metadata);
    } catch (const gw::IoError& error) {
      fmt::print(stderr, "{}\n", error.what());
      status = 1;
    }
  }
  if (status == 0) gw::write_safetensors(argv[1], all);
  return status;
}
