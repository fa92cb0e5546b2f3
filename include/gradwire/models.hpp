#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/click_log.hpp>
#include <gradwire/columns.hpp>
#include <gradwire/data.hpp>
#include <gradwire/embedding_bag.hpp>
#include <gradwire/export.hpp>
#include <gradwire/module.hpp>
#include <gradwire/ops.hpp>

namespace gradwire {

/// What a built-in classifier takes and gives.
struct ModelOptions {
  /// The shape of one sample, without the batch axis. All but "mlp" need [channels, height, width].
  Shape input = {1, 28, 28};
  std::int64_t classes = 10;
  /// A ResNet runs each block through `recompute`, which saves memory and costs time.
  bool recompute = false;
};

/// The names that `make_model` knows.
GRADWIRE_API std::vector<std::string> model_names();

/// A built-in classifier with fresh weights: "mlp", "cnn", or "resnet18", "resnet34", "resnet50", "resnet101"
/// or "resnet152" with the tensor names of torchvision and timm.
GRADWIRE_API std::unique_ptr<Module> make_model(std::string_view name, const ModelOptions& options = {});

/// A transformer of GPT-2's shape. The default size is one that a few cores can train, on bytes.
struct GptOptions {
  /// How the tensors are named and laid out. The function is the same.
  enum class Names : std::uint8_t {
    /// "tokens.weight", "blocks.0.qkv.weight" and so on, as torch.nn.Linear lays them out.
    plain,
    /// Those of Transformers' GPT2LMHeadModel, whose projections are [in, out].
    transformers,
  };

  std::int64_t vocabulary = 256;
  /// The most tokens in a sample.
  std::int64_t length = 128;
  std::int64_t width = 256;
  int heads = 4;
  int layers = 4;
  /// The width inside a block's MLP. Zero means four times `width`.
  std::int64_t hidden = 0;
  GeluForm gelu = GeluForm::tanh;
  float eps = 1e-5F;
  /// Of the embeddings, of the attention weights, and of what a block adds to the residual stream.
  float embedding_dropout = 0;
  float attention_dropout = 0;
  float residual_dropout = 0;
  Names names = Names::plain;
  /// Runs each block through `recompute`, which saves memory and costs time.
  bool recompute = false;
};

/// From integer tokens [batch, length] to the next token's logits [batch, length, vocabulary], with fresh
/// weights. The output layer is tied to the tokens' embedding.
GRADWIRE_API std::unique_ptr<Module> make_gpt(const GptOptions& options = {});

/// Predicts the label of a CSV file's rows from their other columns.
class GRADWIRE_API TabularModel : public Module {
 public:
  /// Float32 logits [rows, classes], or for a label that is a quantity its standardised value [rows].
  [[nodiscard]] virtual Tensor outputs(const Batch& batch) const = 0;
};

/// The size of a `TabularModel`.
struct TabularOptions {
  /// The widths of the hidden layers.
  std::vector<std::int64_t> hidden = {256, 128};
  float dropout = 0;
};

/// An MLP with fresh weights, over the numbers and an embedding of each text column.
GRADWIRE_API std::unique_ptr<TabularModel> make_tabular_model(const Columns& columns,
                                                              const TabularOptions& options = {});

/// Predicts the labels of a click log, with one sparse table named "embedding".
class GRADWIRE_API ClickModel : public Module {
 public:
  /// The log-odds of a 1, as float32 [samples].
  [[nodiscard]] virtual Tensor logits(const Batch& batch) const = 0;

  /// The bag that holds that table.
  [[nodiscard]] virtual EmbeddingBag& embedding() = 0;
};

/// The size of a `ClickModel`, and how its table learns.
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
