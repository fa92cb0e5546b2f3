#pragma once

// Model folders: config.json and safetensors, as the Hugging Face hub serves them and as gradwire writes
// them. docs/model-folders.md has the formats and the limits.

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/columns.hpp>
#include <gradwire/export.hpp>
#include <gradwire/models.hpp>
#include <gradwire/module.hpp>
#include <gradwire/pictures.hpp>
#include <gradwire/splits.hpp>

namespace gradwire {

/// A built-in model, and all but its weights that is needed to use it.
struct ModelConfig {
  /// One of `model_names`; or "tabular"; or "gpt"; or "gpt2", which is the same with Transformers'
  /// tensor names.
  std::string name;
  /// How many logits a classifier has.
  std::int64_t classes = 0;
  /// A name for each of them, or none at all.
  std::vector<std::string> labels;
  /// Set for a classifier of pictures.
  std::optional<PictureSettings> pictures;
  /// For a classifier of arrays: the shape of a sample, and what is done to its stored values.
  Shape input;
  Preprocessing preprocessing;
  /// For the GPTs. Its `names` must be `transformers` for "gpt2", and `plain` for "gpt".
  GptOptions gpt;
  /// As in `ModelOptions`. For a GPT, either this or `gpt.recompute` turns it on. Neither is saved.
  bool recompute = false;
  /// The config.json that this was read from. What gradwire has no field for is saved again from here.
  std::string source;
  /// The tokenizer's files, and the others that belong beside the weights: their content, by name.
  std::map<std::string, std::string> companions;
  /// For "tabular".
  Columns columns;
  TabularOptions tabular;
};

/// Reads a folder of timm's ResNets, of Transformers' GPT-2 or of gradwire's, without its weights. Throws
/// IoError, also for any setting with which its own library would compute something else than gradwire.
GRADWIRE_API ModelConfig read_model_config(const std::filesystem::path& folder);

/// The text of config.json, as `TrainerOptions::config` takes it: timm's for a ResNet, and Transformers' for
/// "gpt2".
GRADWIRE_API std::string to_json(const ModelConfig& config);

/// That model with fresh weights.
GRADWIRE_API std::unique_ptr<Module> make_model(const ModelConfig& config);

/// That model with the folder's weights, on the current device. `config` is the folder's, changed as you
/// like. With other classes, in number or in names, the last layer gets fresh weights. A missing, surplus or
/// misshapen tensor throws IoError before any is allocated.
GRADWIRE_API std::unique_ptr<Module> load_model(const std::filesystem::path& folder,
                                                const ModelConfig& config);

/// Writes the weights, the companions and config.json, each whole or not at all, and makes the folder if need
/// be. Throws, and writes nothing, unless `config` describes the model and has each companion that is there
/// already.
GRADWIRE_API void save_model(const Module& model, const ModelConfig& config,
                             const std::filesystem::path& folder);

}  // namespace gradwire
