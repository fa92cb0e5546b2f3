#pragma once

// The tape: each op's result points to a node, which points to the nodes of the op's inputs.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "tensor/impl.hpp"

namespace gradwire {

class Gradients;

/// Turns the gradient of an op's result, which has the result's layout, into those of its inputs. It must
/// hold only detached tensors, or the tape would own itself.
using BackwardFunction = std::function<void(const Tensor& dy, Gradients& inputs)>;

class Node {
 public:
  /// A leaf, which keeps its gradient.
  explicit Node(const Tensor& tensor);
  Node(const Tensor& result, std::span<const Tensor> op_inputs, BackwardFunction op_backward);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  [[nodiscard]] bool is_leaf() const { return order == 0; }

  /// Whether a trainer is in the middle of adding up this leaf's gradient.
  [[nodiscard]] bool is_reserved() const;

  /// The sum so far, or no tensor.
  [[nodiscard]] const Tensor& gradient() const { return gradient_; }
  Tensor take_gradient() { return std::exchange(gradient_, {}); }

  /// Memory in which to compute a term for `add`. The first term is computed where the sum will stay.
  Tensor blank();

  /// The sum so far if a kernel may add to it in place, and else no tensor.
  [[nodiscard]] Tensor running_total() const { return owns_gradient_ ? gradient_ : Tensor{}; }

  /// The term may have any layout, and any shape that broadcasts.
  void add(const Tensor& term);

  /// Later ops have larger numbers. A leaf has zero.
  const std::uint64_t order = 0;
  /// Null where an input needs no gradient.
  std::vector<std::shared_ptr<Node>> inputs;
  /// Empty once it has run.
  BackwardFunction backward;
  /// False for a frozen leaf.
  bool wanted = true;
  /// Where a trainer wants this leaf's gradient.
  Tensor place;
  Device device;

 private:
  Shape shape_;
  Layout layout_;
  Tensor gradient_;
  /// A first term is shared, not copied, and others may still read it.
  bool owns_gradient_ = false;
};

/// The inputs of an op, as its backward function sees them.
class Gradients {
 public:
  explicit Gradients(std::span<Node* const> nodes) : nodes_(nodes) {}

  [[nodiscard]] bool wants(std::size_t input) const { return nodes_[input] != nullptr; }

  /// See Node. Where the gradient is not wanted, these give no tensor and add nothing.
  [[nodiscard]] Tensor blank(std::size_t input) { return wants(input) ? nodes_[input]->blank() : Tensor{}; }
  [[nodiscard]] Tensor running_total(std::size_t input) const {
    return wants(input) ? nodes_[input]->running_total() : Tensor{};
  }
  void add(std::size_t input, const Tensor& term) {
    if (wants(input)) nodes_[input]->add(term);
  }

  /// Adds the term that `kernel(float*)` writes, in the input's layout.
  template <class Kernel>
  void write(std::size_t input, const Kernel& kernel) {
    if (!wants(input)) return;
    const Tensor term = blank(input);
    kernel(data_of(term));
    add(input, term);
  }

  /// The same for a `kernel(float*, bool accumulate)` that can also add to the sum so far.
  template <class Kernel>
  void write_or_add(std::size_t input, const Kernel& kernel) {
    if (const Tensor total = running_total(input); total.defined()) return kernel(data_of(total), true);
    write(input, [&](float* term) { kernel(term, false); });
  }

  /// Null where the gradient is not wanted.
  [[nodiscard]] std::span<Node* const> nodes() const { return nodes_; }

 private:
  std::span<Node* const> nodes_;
};

/// Whether an op on these inputs goes on the tape. Undefined ones need no gradient.
bool is_recorded(std::span<const Tensor> inputs);

/// Puts a new tensor on the tape as the result of an op, if any input needs a gradient, and returns it.
template <class Backward>
Tensor record(const Tensor& result, std::span<const Tensor> inputs, Backward&& backward) {
  if (is_recorded(inputs)) {
    impl_of(result).node = std::make_shared<Node>(result, inputs, std::forward<Backward>(backward));
  }
  return result;
}

template <class Backward>
Tensor record(const Tensor& result, std::initializer_list<Tensor> inputs, Backward&& backward) {
  return record(result, std::span{inputs.begin(), inputs.size()}, std::forward<Backward>(backward));
}

/// The `order` of the latest op on any thread.
std::uint64_t latest_order();

/// `root` and the ops behind it that came after number `after`, in the order in which they ran.
std::vector<std::shared_ptr<Node>> history_of(const std::shared_ptr<Node>& root, std::uint64_t after = 0);

/// The node of a tensor without history. A new one is frozen.
Node& leaf_of(std::string_view op, const Tensor& tensor);

}  // namespace gradwire
