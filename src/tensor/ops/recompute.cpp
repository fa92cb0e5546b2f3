// A stretch of the tape becomes one node, whose inputs are all that the stretch took from before it:
// activations and parameters alike. So a trainer knows, as for any op, when a gradient is finished.

#include <algorithm>
#include <unordered_set>

#include <gradwire/ops.hpp>

#include "tensor/backward.hpp"
#include "tensor/checks.hpp"
#include "tensor/context.hpp"
#include "tensor/random.hpp"
#include "tensor/tape.hpp"

namespace gradwire {
namespace {

using Nodes = std::vector<std::shared_ptr<Node>>;

/// One call of the function.
struct Stretch {
  explicit Stretch(const std::function<Tensor()>& function) {
    const std::uint64_t before = latest_order();
    result = function();
    if (!result.defined()) fail("recompute: the function returned no tensor");
    if (!result.requires_grad() || impl_of(result).node->order <= before) return;
    ops = history_of(impl_of(result).node, before);
    std::unordered_set<const Node*> seen;
    for (const std::shared_ptr<Node>& op : ops) {
      for (const std::shared_ptr<Node>& input : op->inputs) {
        if (input && input->order <= before && seen.insert(input.get()).second) sources.push_back(input);
      }
    }
  }

  Tensor result;
  Nodes ops;
  Nodes sources;
};

/// What the ops of a thread depend on beside their arguments.
struct Circumstances {
  Context settings = context();
  Generator generator = thread_generator();
  Device device = current_device();
};

Stretch repeat(const std::function<Tensor()>& function, Circumstances first_time) {
  first_time.settings.repeating = true;
  first_time.settings.batch_peers = context().batch_peers;  // the trainer may be gone
  const ContextScope scope(first_time.settings);
  const DeviceScope on_device(first_time.device);
  const Generator later = std::exchange(thread_generator(), first_time.generator);
  try {
    Stretch stretch(function);
    thread_generator() = later;
    return stretch;
  } catch (...) {
    thread_generator() = later;
    throw;
  }
}

}  // namespace

Tensor recompute(std::function<Tensor()> function) {
  if (!function) fail("recompute: there is no function");
  const Circumstances first_time;
  const Stretch stretch(function);
  if (stretch.ops.empty()) return stretch.result;

  // Whatever else holds a node of the stretch gets an error from backward, not a part of the gradient.
  for (const std::shared_ptr<Node>& op : stretch.ops) op->backward = {};
  std::vector<const Node*> sources;
  for (const std::shared_ptr<Node>& source : stretch.sources) sources.push_back(source.get());

  Tensor y = stretch.result.detach();
  auto backward = [function = std::move(function), first_time, sources](const Tensor& dy, Gradients& inputs) {
    Stretch again = repeat(function, first_time);
    if (again.result.shape() != dy.shape() ||
        !std::ranges::equal(again.sources, sources, {}, &std::shared_ptr<Node>::get)) {
      fail("recompute: the function used other tensors, or gave another shape, than the first time");
    }
    again.result = {};
    BackwardPass(std::move(again.ops), inputs.nodes()).run_from(dy);
  };
  impl_of(y).node = std::make_shared<Node>(y, std::span<const Tensor>{}, std::move(backward));
  impl_of(y).node->inputs = stretch.sources;
  return y;
}

}  // namespace gradwire
