#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "nn/module_access.hpp"
#include "ps/embedding_bag_access.hpp"
#include "tensor/checks.hpp"
#include "tensor/context.hpp"
#include "tensor/tape.hpp"
#include "tensor/transfer.hpp"

namespace gradwire {
namespace {

constexpr std::string_view op = "EmbeddingBag";

/// One call as a sparse matrix, with a row for each bag and a column for each distinct key. Forward
/// multiplies by it, and backward by its transpose.
class Lookup {
 public:
  /// `weights` may be empty.
  Lookup(std::span<const std::int64_t> keys, std::span<const float> weights, std::size_t bags,
         Pooling pooling)
      : ends_(bags) {
    std::vector<ps::Key> present;
    present.reserve(keys.size());
    factors_.reserve(keys.size());
    const std::size_t places = bags == 0 ? 0 : keys.size() / bags;
    for (std::size_t bag = 0; bag < bags; ++bag) {
      const std::size_t first = present.size();
      for (std::size_t place = bag * places; place < (bag + 1) * places; ++place) {
        if (keys[place] == EmbeddingBag::no_key) continue;
        present.push_back(static_cast<ps::Key>(keys[place]));
        factors_.push_back(weights.empty() ? 1 : weights[place]);
      }
      ends_[bag] = present.size();
      if (pooling != Pooling::mean) continue;
      for (float& factor : std::span{factors_}.subspan(first))
        factor /= static_cast<float>(present.size() - first);
    }
    columns_.resize(present.size());
    numbers_.number(present, columns_);
  }

  [[nodiscard]] std::span<const ps::Key> keys() const { return numbers_.distinct(); }

  /// Calls `visit(bag, place in keys(), factor)`.
  template <class Visitor>
  void for_each_term(const Visitor& visit) const {
    for (std::size_t bag = 0, term = 0; bag < ends_.size(); ++bag) {
      for (; term < ends_[bag]; ++term) visit(bag, columns_[term], factors_[term]);
    }
  }

 private:
  ps::KeyNumbers numbers_;
  std::vector<std::uint32_t> columns_;
  std::vector<float> factors_;
  /// Where each bag's terms end.
  std::vector<std::size_t> ends_;
};

void add_row(float* __restrict to, const float* __restrict from, float factor, std::size_t width) {
  for (std::size_t column = 0; column < width; ++column) to[column] += factor * from[column];
}

ps::SparseRemote& table_of(const ps::Bag& bag) {
  if (!bag.table) {
    fail(
        "{}: it has no table yet. Make a Trainer for its model first, or give it a SparseTable with "
        "EmbeddingBag::use",
        op);
  }
  return *bag.table;
}

void check_arguments(const Tensor& keys, const Tensor& weights) {
  require_defined(op, keys);
  if (keys.dtype() != DType::int64 || keys.shape().axes() == 0) {
    fail("{}: the keys must be int64 [..., bag], and are {} {}", op, to_string(keys.dtype()),
         to_string(keys.shape()));
  }
  if (weights.defined() && weights.shape() != keys.shape()) {
    fail("{}: the weights must have the keys' shape {}, and have {}", op, to_string(keys.shape()),
         to_string(weights.shape()));
  }
}

Tensor pool(const ps::Bag& bag, const Tensor& keys, const Tensor& weights) {
  check_arguments(keys, weights);
  ps::SparseRemote& table = table_of(bag);
  const auto width = static_cast<std::size_t>(bag.options.width);
  const Tensor pooled =
      Tensor::zeros(keys.shape().with(-1, bag.options.width), DType::float32, Device::cpu());
  const std::span<float> sums = pooled.values();

  std::vector<Tensor> inputs{keys.detach().contiguous()};
  if (weights.defined()) inputs.push_back(weights.detach().contiguous());
  inputs = to_host(inputs);
  const auto lookup = std::make_shared<const Lookup>(
      inputs[0].values<std::int64_t>(), weights.defined() ? inputs[1].values() : std::span<float>{},
      sums.size() / width, bag.pooling);

  if (!lookup->keys().empty()) {
    const Tensor pulled = make_tensor(Device::cpu(), {std::ssize(lookup->keys()), bag.options.width});
    const std::span<float> rows = pulled.values();
    table.pull(lookup->keys(), rows).wait();
    lookup->for_each_term([&](std::size_t index, std::size_t number, float factor) {
      add_row(&sums[index * width], &rows[number * width], factor, width);
    });
  }

  const auto backward = [lookup, width, gradients = bag.gradients](const Tensor& dy, Gradients&) {
    if (!context().gathering_gradients) return;  // only a trainer would ever take them away
    const std::span<const float> terms = dy.values();
    const std::vector<std::uint32_t> rows = gradients->rows_of(lookup->keys());
    const std::span<float> totals = gradients->values();
    lookup->for_each_term([&](std::size_t index, std::size_t number, float factor) {
      add_row(&totals[rows[number] * width], &terms[index * width], factor, width);
    });
  };
  return record(pooled, {bag.stand_in}, backward).to(keys.device());
}

}  // namespace

struct EmbeddingBag::State : ps::Bag {};

EmbeddingBag::EmbeddingBag(const SparseOptions& options, Pooling pooling) {
  ps::validate(options);
  if (pooling > Pooling::mean) fail("{}: {} is not a Pooling", op, static_cast<int>(pooling));
  state_ = std::make_unique<State>(State{{.options = options,
                                          .pooling = pooling,
                                          .stand_in = ModuleAccess::add_stand_in(*this, "weight"),
                                          .gradients = std::make_shared<ps::RowGradients>(options.width)}});
}

EmbeddingBag::~EmbeddingBag() = default;

Tensor EmbeddingBag::forward(const Tensor& keys) const { return pool(*state_, keys, {}); }

Tensor EmbeddingBag::operator()(const Tensor& keys, const Tensor& weights) const {
  require_float(op, weights);
  if (weights.requires_grad() && context().recording)
    fail("{}: its weights can get no gradient. Pass weights.detach()", op);
  return pool(*state_, keys, weights);
}

const SparseOptions& EmbeddingBag::options() const { return state_->options; }

void EmbeddingBag::use(const SparseTable& table) {
  if (table.options().width != options().width) {
    fail("{}: its rows have {} floats, and those of the table '{}' have {}", op, options().width,
         table.remote_->name(), table.options().width);
  }
  state_->table = table.remote_;
}

SparseCounts EmbeddingBag::counts() const { return table_of(*state_).counts(); }

std::vector<ps::NamedBag> BagAccess::bags_of(const Module& model) {
  std::vector<ps::NamedBag> bags;
  for (const StandIn& weight : ModuleAccess::stand_ins(model)) {
    if (const auto* bag = dynamic_cast<const EmbeddingBag*>(weight.owner))
      bags.push_back({weight.name, bag->state_.get()});
  }
  return bags;
}

}  // namespace gradwire
