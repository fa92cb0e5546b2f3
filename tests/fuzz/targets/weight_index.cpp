// The index of a model whose weights lie in several files. None of those is opened.

#include "fuzz/target.hpp"
#include "models/folders/weight_files.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const std::filesystem::path index = file_with(input, "model/model.safetensors.index.json");
  expect(folders::WeightFiles(index.parent_path()).path() == index, "errors will name the index");
}

const Named target("weight_index", run);

}  // namespace
}  // namespace gradwire::fuzz
