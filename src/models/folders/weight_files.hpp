#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "nn/weights.hpp"

namespace gradwire::folders {

/// A folder's model.safetensors, or else the shards that its index names. Throws IoError.
class WeightFiles {
 public:
  explicit WeightFiles(const std::filesystem::path& folder);

  /// The one file, or the index.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// From the headers alone.
  [[nodiscard]] TensorsByName outlines() const;
  [[nodiscard]] TensorsByName read() const;

 private:
  [[nodiscard]] TensorsByName merge(
      const std::function<TensorsByName(const std::filesystem::path&)>& of) const;

  std::filesystem::path path_;
  std::vector<std::filesystem::path> shards_;
};

}  // namespace gradwire::folders
