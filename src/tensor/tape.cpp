#include "tensor/tape.hpp"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <unordered_set>

#include "base/fail.hpp"
#include "tensor/context.hpp"

namespace gradwire {
namespace {

std::atomic<std::uint64_t> ops_recorded;

bool needs_gradient(const Tensor& x) { return x.defined() && x.requires_grad(); }

}  // namespace

Node::Node(const Tensor& tensor)
    : wanted(false), device(tensor.device()), shape_(tensor.shape()), layout_(layout_of(tensor)) {}

Node::Node(const Tensor& result, std::span<const Tensor> op_inputs, BackwardFunction op_backward)
    : order(++ops_recorded),
      backward(std::move(op_backward)),
      device(result.device()),
      shape_(result.shape()),
      layout_(layout_of(result)) {
  inputs.reserve(op_inputs.size());
  for (const Tensor& input : op_inputs)
    inputs.push_back(needs_gradient(input) ? impl_of(input).node : nullptr);
}

// A long history would overflow the stack if each node destroyed the one before it.
Node::~Node() {
  while (!inputs.empty()) {
    const std::shared_ptr<Node> input = std::move(inputs.back());
    inputs.pop_back();
    if (input.use_count() != 1) continue;
    std::ranges::move(input->inputs, std::back_inserter(inputs));
    input->inputs.clear();
  }
}

bool Node::is_reserved() const { return place.defined() && context().gathering_gradients; }

Tensor Node::blank() {
  if (gradient_.defined()) return make_tensor(device, shape_, layout_);
  gradient_ = place.defined() ? place : make_tensor(device, shape_, layout_);
  owns_gradient_ = true;
  return gradient_;
}

void Node::add(const Tensor& term) {
  if (!gradient_.defined()) {
    if (is_leaf() || layout_of(term) != layout_ || term.shape() != shape_) return copy_into(blank(), term);
    gradient_ = term;
    owns_gradient_ = false;
    return;
  }
  if (!owns_gradient_) {
    const Tensor shared = take_gradient();
    write_sum(blank(), shared, term);
  } else if (&impl_of(term) != &impl_of(gradient_)) {
    add_into(gradient_, term);
  }
}

bool is_recorded(std::span<const Tensor> inputs) {
  return context().recording && std::ranges::any_of(inputs, needs_gradient);
}

std::uint64_t latest_order() { return ops_recorded; }

std::vector<std::shared_ptr<Node>> history_of(const std::shared_ptr<Node>& root, std::uint64_t after) {
  std::vector<std::shared_ptr<Node>> ops{root};
  std::unordered_set<const Node*> seen;
  for (std::size_t next = 0; next < ops.size(); ++next) {
    const Node& op = *ops[next];
    if (!op.backward) {
      fail(
          "backward: part of this history was released by an earlier backward; compute it again, or detach() "
          "it");
    }
    for (const std::shared_ptr<Node>& input : op.inputs) {
      if (input && input->order > after && seen.insert(input.get()).second) ops.push_back(input);
    }
  }
  std::ranges::sort(ops, {}, &Node::order);
  return ops;
}

Node& leaf_of(std::string_view op, const Tensor& tensor) {
  std::shared_ptr<Node>& node = impl_of(tensor).node;
  if (!node) node = std::make_shared<Node>(tensor);
  if (!node->is_leaf())
    fail("{}: the tensor was computed from others that need a gradient; detach() it first", op);
  return *node;
}

}  // namespace gradwire
