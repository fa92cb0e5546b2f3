// A model folder's config.json, which must also survive being saved.

#include <gradwire/pretrained.hpp>

#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const std::filesystem::path folder = file_with(input, "model/config.json").parent_path();
  const ModelConfig config = read_model_config(folder);
  if (config.classes > 1000) return;  // a million numbered labels are allowed, and slow
  file_with(to_json(config), "model/config.json");
  const ModelConfig again = read_model_config(folder);
  expect(again.name == config.name && again.classes == config.classes && again.labels == config.labels &&
             again.input == config.input && again.columns == config.columns,
         "a config survives being saved");
}

const Named target("model_config", run);

}  // namespace
}  // namespace gradwire::fuzz
