#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/data.hpp>
#include <gradwire/embedding_bag.hpp>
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

/// Predicts the labels of a click log, with one sparse table named "embedding".
class GRADWIRE_API ClickModel : public Module {
 public:
  /// The log-odds of a 1, as float32 [samples].
  [[nodiscard]] virtual Tensor logits(const Batch& batch) const = 0;

  [[nodiscard]] virtual EmbeddingBag& embedding() = 0;
};

struct ClickModelOptions {
  /// "lr" replaces its width by 1, and its initial range by 0.
  SparseOptions table;
  /// The widths of the hidden layers in the two MLPs of "dlrm".
  std::vector<std::int64_t> bottom = {64};
  std::vector<std::int64_t> top = {128, 64};
};

/// The names that `make_click_model` knows.
GRADWIRE_API std::vector<std::string> click_model_names();

/// "lr" or "dlrm" with fresh weights, for the format and columns of `log`. It reads no data.
/// docs/recommenders.md defines both.
GRADWIRE_API std::unique_ptr<ClickModel> make_click_model(std::string_view name, const ClickLog& log,
                                                          const ClickModelOptions& options = {});

}  // namespace gradwire
