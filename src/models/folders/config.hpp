#pragma once

// What follows from a ModelConfig. The command uses it too.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/pretrained.hpp>

namespace gradwire::folders {

inline constexpr const char* config_name = "config.json";
inline constexpr const char* weights_name = "model.safetensors";

/// The size of the published model "gpt2".
inline constexpr GptOptions smallest_gpt2{.vocabulary = 50257,
                                          .length = 1024,
                                          .width = 768,
                                          .heads = 12,
                                          .layers = 12,
                                          .names = GptOptions::Names::transformers};

inline bool is_gpt(std::string_view name) { return name == "gpt" || name == "gpt2"; }
inline bool is_resnet(std::string_view name) { return name.starts_with("resnet"); }

/// The shape of one of a classifier's samples.
inline Shape input_of(const ModelConfig& config) {
  return config.pictures ? Shape{3, config.pictures->size, config.pictures->size} : config.input;
}

/// "0", "1" and so on.
GRADWIRE_API std::vector<std::string> numbered_labels(std::int64_t classes);

/// Classes without names are the same as any others of their number.
GRADWIRE_API bool same_classes(const ModelConfig& a, const ModelConfig& b);

/// Refuses `text` unless the GPT's tokens are bytes.
GRADWIRE_API void require_bytes(const ModelConfig& config, const std::filesystem::path& text);

/// config.json alone, without the companions.
ModelConfig read_config_file(const std::filesystem::path& folder);

/// Makes the folder if need be.
GRADWIRE_API void write_companions(const ModelConfig& config, const std::filesystem::path& folder);

}  // namespace gradwire::folders
