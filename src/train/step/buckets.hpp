#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "train/step/arenas.hpp"

namespace gradwire::train {

/// A range of the gradient arena that travels as one.
struct Bucket {
  Extent extent;
  /// No gradient is left to compute once it is ready.
  bool last = false;
  /// It holds the parameters from `first_parameter` to `end_parameter`, exclusive.
  std::size_t first_parameter = 0;
  std::size_t end_parameter = 0;
};

/// Hands out buckets as their gradients are finished, but in the arena's order alone: ranks may finish them
/// in different orders, and must still make the same calls.
class BucketQueue {
 public:
  /// Cuts the trainable parameters into buckets, each of which ends at `min_bytes` or a frozen parameter.
  BucketQueue(std::span<const Extent> extents, const std::vector<bool>& trainable, std::size_t min_bytes);

  /// Makes all trainable parameters awaited again.
  void restart();

  [[nodiscard]] bool awaits(std::size_t parameter) const { return awaited_[parameter]; }
  void mark_ready(std::size_t parameter) { awaited_[parameter] = false; }

  /// The next bucket, if all its parameters are ready.
  std::optional<Bucket> pop();

 private:
  std::vector<bool> trainable_;
  std::vector<Bucket> buckets_;
  std::vector<bool> awaited_;
  std::size_t next_ = 0;
};

}  // namespace gradwire::train
