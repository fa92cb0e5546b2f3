#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include <gradwire/communicator.hpp>
#include <gradwire/module.hpp>

#include "kernels/kernels.hpp"

namespace gradwire::train {

inline constexpr int floats_in_a_line = 64 / sizeof(float);

/// A range of an arena, in elements.
struct Extent {
  std::size_t offset = 0;
  std::size_t count = 0;

  [[nodiscard]] std::size_t end() const { return offset + count; }
  /// On the arena's device.
  [[nodiscard]] std::span<float> of(const Tensor& arena) const { return {arena.data() + offset, count}; }
  /// The part that lies in `bounds`, which holds its offset even if there is none.
  [[nodiscard]] Extent within(Extent bounds) const {
    const std::size_t first = std::clamp(offset, bounds.offset, bounds.end());
    return {first, std::clamp(end(), bounds.offset, bounds.end()) - first};
  }
  bool operator==(const Extent&) const = default;
};

/// A model's weights in one flat array and its gradients in another, at the same offsets.
///
/// The last parameter comes first, since backward finishes its gradient first. Each starts on a cache line,
/// at a multiple of `parts` elements, and the gaps stay zero.
/// Parameters are numbered in the model's own order.
class Arenas {
 public:
  /// All ranks call it together, and then `move_weights_in`. Either may fail on one rank alone.
  Arenas(Communicator& world, std::vector<NamedTensor> parameters, Device device, int parts);

  /// Weights that other ranks or servers send and read go into registered memory, where gradients always are.
  void move_weights_in(Communicator& world, bool registered);

  /// The parameters keep the weights' arena alive, and let go of the gradients'.
  ~Arenas();
  Arenas(const Arenas&) = delete;
  Arenas& operator=(const Arenas&) = delete;

  /// Makes the next backward pass start afresh in the gradient arena. Another Trainer of the same model may
  /// have taken the parameters since the last step, so this takes them back.
  void attach();
  [[nodiscard]] bool is_attached() const;

  [[nodiscard]] std::size_t size() const { return parameters_.size(); }
  [[nodiscard]] std::span<const NamedTensor> parameters() const { return parameters_; }
  [[nodiscard]] std::span<const Tensor> tensors() const { return tensors_; }
  [[nodiscard]] std::span<const Extent> extents() const { return extents_; }

  [[nodiscard]] Device device() const { return gradients_.device(); }
  [[nodiscard]] const Tensor& weights() const { return weights_; }
  [[nodiscard]] const Tensor& gradients() const { return gradients_; }

  /// That of parameters `first` to `end`, exclusive.
  [[nodiscard]] Extent extent_of(std::size_t first, std::size_t end) const;

  /// Some parameters' extent with the gap after it, so that it divides into `parts`.
  [[nodiscard]] Extent padded(Extent extent) const;

  /// A parameter's part of an arena, in its shape.
  [[nodiscard]] Tensor part_of(const Tensor& arena, std::size_t parameter) const;

  /// Queues the sums of squares of the gradients of parameters `first` to `last`, exclusive, into `squares`.
  void measure_gradients(std::size_t first, std::size_t last);

  /// A float64 for each parameter, on the device.
  [[nodiscard]] const Tensor& squares() const { return squares_; }

 private:
  [[nodiscard]] bool holds(std::size_t parameter) const;

  std::size_t alignment_;
  std::vector<NamedTensor> parameters_;
  std::vector<Tensor> tensors_;
  std::vector<Extent> extents_;
  std::vector<kernels::Segment> segments_;
  Tensor weights_;
  Tensor gradients_;
  Tensor squares_;
};

/// Zeros on the CPU, in memory that goes back to the system afterwards. The tensors' cache would keep it for
/// the whole run.
Tensor make_passing(const Shape& shape, DType dtype);

/// Gives every rank what rank 0 has in an arena.
void spread_arena(Communicator& world, const Tensor& arena);

}  // namespace gradwire::train
