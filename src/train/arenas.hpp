#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <gradwire/communicator.hpp>
#include <gradwire/module.hpp>

namespace gradwire::train {

/// A range of an arena, in elements.
struct Extent {
  std::size_t offset = 0;
  std::size_t count = 0;

  [[nodiscard]] std::size_t end() const { return offset + count; }
  [[nodiscard]] std::span<float> of(std::span<float> arena) const { return arena.subspan(offset, count); }
  bool operator==(const Extent&) const = default;
};

/// A model's weights in one flat array and its gradients in another, at the same offsets.
///
/// The last parameter comes first, since backward finishes its gradient first. Each starts on a cache line.
/// Parameters are numbered in the model's own order.
class Arenas {
 public:
  /// Moves the parameters' values in. All ranks call it together.
  Arenas(Communicator& world, std::vector<NamedTensor> parameters);

  /// The parameters keep the weights' arena alive, and let go of the gradients'.
  ~Arenas();
  Arenas(const Arenas&) = delete;
  Arenas& operator=(const Arenas&) = delete;

  /// Makes the next backward pass start afresh in the gradient arena. Another Trainer of the same model may
  /// have taken the parameters since the last step, so this takes them back.
  void attach();

  [[nodiscard]] std::size_t size() const { return parameters_.size(); }
  [[nodiscard]] std::span<const NamedTensor> parameters() const { return parameters_; }
  [[nodiscard]] std::span<const Tensor> tensors() const { return tensors_; }
  [[nodiscard]] std::span<const Extent> extents() const { return extents_; }

  [[nodiscard]] std::span<float> weights() const { return weights_->values(); }
  [[nodiscard]] std::span<float> gradients() const { return gradients_->as<float>().first(weights().size()); }

 private:
  std::vector<NamedTensor> parameters_;
  std::vector<Tensor> tensors_;
  std::vector<Extent> extents_;
  std::shared_ptr<Tensor> weights_;
  std::shared_ptr<RegisteredMemory> gradients_;
};

}  // namespace gradwire::train
