#pragma once

// What a trainer needs from the tape: parameters in memory of its choosing, and word of each finished
// gradient.

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include <gradwire/tensor.hpp>

namespace gradwire {

/// Copies a parameter's values to `place` and keeps them there. Its handles and views all follow.
/// On another device it also loses its gradient.
void move_values(const Tensor& parameter, const Tensor& place);

/// Makes backward kernels write this parameter's gradient at `place`: the first write after `clear_grad`
/// overwrites, and later ones add. No tensor gives the parameter memory of its own again. Clears the
/// gradient.
void place_gradient(const Tensor& parameter, const Tensor& place);

class Node;

/// One walk back over the history of a loss, which has one element, or over a stretch of the tape.
class BackwardPass {
 public:
  /// In the order in which they ran.
  using Ops = std::vector<std::shared_ptr<Node>>;
  using OnReady = std::function<void(std::size_t index)>;

  /// Plans the gradients of all tensors that ask for one.
  explicit BackwardPass(const Tensor& loss);

  /// Plans the gradients of `parameters` and of nothing else. Frozen ones are never reached.
  BackwardPass(const Tensor& loss, std::span<const Tensor> parameters);

  /// Plans the gradients of those `sources` that are not null, which `ops` took from before the first of
  /// them.
  BackwardPass(Ops ops, std::span<Node* const> sources);

  /// Whether the loss depends on `parameters[index]`.
  [[nodiscard]] bool reaches(std::size_t index) const { return reached_[index]; }

  /// Adds `scale` times the gradient to each reached parameter's, and calls `on_ready` with its index as
  /// soon as nothing more will be added. By then `grad()` is defined.
  void run(float scale, const OnReady& on_ready);

  /// The same from the gradient of the last op's result.
  void run_from(const Tensor& gradient, const OnReady& on_ready = {});

 private:
  static constexpr std::size_t not_a_parameter = -1;

  /// A node that the gradient must reach.
  struct Stop {
    /// The ops that have yet to add to it.
    std::size_t uses_left = 0;
    std::size_t index = not_a_parameter;
  };

  Ops history_of_loss();
  void plan(Ops ops, bool all_leaves);

  Tensor loss_;
  Ops ops_;
  std::unordered_map<const Node*, Stop> stops_;
  std::vector<bool> reached_;
};

}  // namespace gradwire
