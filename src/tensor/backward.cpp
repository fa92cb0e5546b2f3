#include "tensor/backward.hpp"

#include "tensor/checks.hpp"
#include "tensor/context.hpp"
#include "tensor/tape.hpp"
#include "tensor/transfer.hpp"

namespace gradwire {

void move_values(const Tensor& parameter, const Tensor& place) {
  overwrite(place, parameter);
  if (place.device() != parameter.device() && impl_of(parameter).node) {
    place_gradient(parameter, {});
    impl_of(parameter).node->device = place.device();
  }
  *impl_of(parameter).storage = {{impl_of(place).storage->memory, data_of<std::byte>(place)}, place.device()};
}

void place_gradient(const Tensor& parameter, const Tensor& place) {
  Node& leaf = leaf_of("place_gradient", parameter);
  leaf.take_gradient();
  leaf.place = place;
}

BackwardPass::BackwardPass(const Tensor& loss) : loss_(loss) {
  require_float("backward", loss);
  if (!loss.requires_grad()) fail("backward: nothing that this tensor was computed from needs a gradient");
  plan(history_of_loss(), true);
}

BackwardPass::BackwardPass(const Tensor& loss, std::span<const Tensor> parameters)
    : loss_(loss), reached_(parameters.size()) {
  require_float("backward", loss);
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    if (parameters[index].requires_grad()) stops_[impl_of(parameters[index]).node.get()].index = index;
  }
  plan(history_of_loss(), false);
}

BackwardPass::BackwardPass(Ops ops, std::span<Node* const> sources) {
  for (const Node* source : sources) {
    if (source != nullptr) stops_.try_emplace(source);
  }
  plan(std::move(ops), false);
}

BackwardPass::Ops BackwardPass::history_of_loss() {
  if (loss_.shape().elements() != 1) {
    fail("backward: a tensor of shape {} is not one element; reduce it with sum() or mean()",
         to_string(loss_.shape()));
  }
  if (!loss_.requires_grad()) return {};
  // As an op's result, so that a loss which is itself a leaf is no special case.
  const ContextScope recording({.threads = context().threads});
  loss_ = loss_.clone();
  return history_of(impl_of(loss_).node);
}

void BackwardPass::plan(Ops ops, bool all_leaves) {
  for (std::shared_ptr<Node>& op : ops) {
    bool needed = false;
    for (const std::shared_ptr<Node>& input : op->inputs) {
      if (all_leaves && input && input->is_leaf() && input->wanted && !input->is_reserved())
        stops_.try_emplace(input.get());
      const auto stop = stops_.find(input.get());
      if (stop == stops_.end()) continue;
      needed = true;
      ++stop->second.uses_left;
      if (stop->second.index != not_a_parameter) reached_[stop->second.index] = true;
    }
    if (!needed) continue;
    stops_.try_emplace(op.get());
    ops_.push_back(std::move(op));
  }
}

void BackwardPass::run(float scale, const OnReady& on_ready) {
  if (!ops_.empty()) run_from(Tensor::full(loss_.shape(), scale, loss_.device()), on_ready);
}

void BackwardPass::run_from(const Tensor& gradient, const OnReady& on_ready) {
  if (ops_.empty()) return;
  const NoGrad no_grad;
  ops_.back()->add(gradient);
  std::vector<Node*> targets;
  for (; !ops_.empty(); ops_.pop_back()) {
    Node& op = *ops_.back();
    targets.clear();
    for (const std::shared_ptr<Node>& input : op.inputs) {
      targets.push_back(stops_.contains(input.get()) ? input.get() : nullptr);
    }

    // Taking the function frees what it saved as soon as it has run.
    Gradients gradients(targets);
    std::exchange(op.backward, {})(op.take_gradient(), gradients);

    for (Node* const target : targets) {
      if (target == nullptr) continue;
      Stop& stop = stops_.at(target);
      if (--stop.uses_left > 0) continue;
      if (!target->gradient().defined()) fill(target->blank());
      if (stop.index != not_a_parameter) on_ready(stop.index);
    }
    op.inputs.clear();
  }
}

}  // namespace gradwire
