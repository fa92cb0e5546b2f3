#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include <gradwire/click_log.hpp>
#include <gradwire/layers.hpp>
#include <gradwire/models.hpp>

#include "base/fail.hpp"

namespace gradwire {
namespace {

Tensor with_axis_of_one(const Tensor& matrix) {
  return reshape(matrix, {matrix.shape()[0], matrix.shape()[1], 1});
}

/// Linear layers with a ReLU between each two.
class Mlp final : public Sequential {
 public:
  Mlp(std::int64_t inputs, const std::vector<std::int64_t>& hidden, std::int64_t outputs) {
    for (const std::int64_t width : hidden) {
      append<Linear>(std::exchange(inputs, width), width);
      append<ReLU>();
    }
    append<Linear>(inputs, outputs);
  }
};

/// What all three models have.
class WithTable : public ClickModel {
 public:
  EmbeddingBag& embedding() override { return embedding_; }

 protected:
  explicit WithTable(const SparseOptions& table) : embedding_(add<EmbeddingBag>("embedding", table)) {}

  [[nodiscard]] const EmbeddingBag& bag() const { return embedding_; }

 private:
  EmbeddingBag& embedding_;
};

/// The problem is convex, so all weights start at zero.
class LogisticRegression final : public WithTable {
 public:
  LogisticRegression(const ClickLog& log, const SparseOptions& table)
      : WithTable(of_zero_scalars(table)), has_values_(log.format == ClickLog::Format::libsvm) {
    if (log.numeric_columns > 0) weight_ = add_parameter("weight", Tensor::zeros({1, log.numeric_columns}));
    bias_ = add_parameter("bias", Tensor::zeros({1}));
  }

  [[nodiscard]] Tensor logits(const Batch& batch) const override {
    const Tensor sparse = has_values_ ? bag()(batch["keys"], batch["values"]) : bag()(batch["keys"]);
    const Tensor dense = weight_.defined() ? linear(batch["x"], weight_, bias_) : bias_;
    return reshape(sparse + dense, {batch.size()});
  }

 private:
  static SparseOptions of_zero_scalars(SparseOptions table) {
    table.width = 1;
    table.initial_range = 0;
    return table;
  }

  bool has_values_;
  Tensor weight_;
  Tensor bias_;
};

/// Naumov and others, 2019. Keys differ from column to column, so one table serves all.
class Dlrm final : public WithTable {
 public:
  Dlrm(const ClickLog& log, const ClickModelOptions& options)
      : WithTable(options.table),
        has_numbers_(log.numeric_columns > 0),
        bottom_(
            add<Mlp>("bottom", has_numbers_ ? log.numeric_columns : 1, options.bottom, options.table.width)),
        top_(add<Mlp>("top",
                      options.table.width + log.categorical_columns * (log.categorical_columns + 1) / 2,
                      options.top, 1)) {
    bottom_.append<ReLU>();
  }

  [[nodiscard]] Tensor logits(const Batch& batch) const override {
    const Tensor& keys = batch["keys"];
    // A row's own effect reaches the top only as its product with this vector, so there always is one.
    const Tensor dense =
        bottom_(has_numbers_ ? batch["x"] : Tensor::full({batch.size(), 1}, 1, keys.device()));
    const Tensor vectors =
        cat({reshape(dense, {batch.size(), 1, dense.shape()[1]}), bag()(with_axis_of_one(keys))}, 1);
    return reshape(top_(cat({dense, pairwise_dots(vectors)}, 1)), {batch.size()});
  }

 private:
  bool has_numbers_;
  Mlp& bottom_;
  Mlp& top_;
};

/// A libsvm line has no columns that would give each pair a place of its own. So the products of all pairs
/// are added up, element by element, as in a neural factorization machine (He and Chua, 2017).
class DlrmWithoutColumns final : public WithTable {
 public:
  explicit DlrmWithoutColumns(const ClickModelOptions& options)
      : WithTable(options.table), top_(add<Mlp>("top", 2 * options.table.width, options.top, 1)) {}

  [[nodiscard]] Tensor logits(const Batch& batch) const override {
    const Tensor vectors = bag()(with_axis_of_one(batch["keys"]), with_axis_of_one(batch["values"]));
    const Tensor singles = sum(vectors, 1);
    const Tensor pairs = 0.5 * (square(singles) - sum(square(vectors), 1));
    return reshape(top_(cat({singles, pairs}, 1)), {batch.size()});
  }

 private:
  Mlp& top_;
};

}  // namespace

std::vector<std::string> click_model_names() { return {"lr", "dlrm"}; }

std::unique_ptr<ClickModel> make_click_model(std::string_view name, const ClickLog& log,
                                             const ClickModelOptions& options) {
  if (log.numeric_columns < 0 || log.categorical_columns < 0) {
    fail("make_click_model: a log cannot have {} numeric and {} categorical columns", log.numeric_columns,
         log.categorical_columns);
  }
  if (name == "lr") return std::make_unique<LogisticRegression>(log, options.table);
  if (name != "dlrm") {
    fail("make_click_model: there is no model \"{}\"; choose from {}", name,
         fmt::join(click_model_names(), ", "));
  }
  if (log.format == ClickLog::Format::libsvm) return std::make_unique<DlrmWithoutColumns>(options);
  return std::make_unique<Dlrm>(log, options);
}

}  // namespace gradwire
