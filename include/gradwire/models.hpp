#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/export.hpp>
#include <gradwire/module.hpp>

namespace gradwire {

struct ModelOptions {
  /// The shape of one sample, without the batch axis. "cnn" needs [channels, height, width].
  Shape input = {1, 28, 28};
  std::int64_t classes = 10;
};

/// The names that `make_model` knows.
GRADWIRE_API std::vector<std::string> model_names();

/// A built-in classifier with fresh weights: "mlp" or "cnn".
GRADWIRE_API std::unique_ptr<Module> make_model(std::string_view name, const ModelOptions& options = {});

}  // namespace gradwire
