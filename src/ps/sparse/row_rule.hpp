#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ps/sparse/rules.hpp"
#include "ps/update.hpp"

namespace gradwire::ps {

/// The arithmetic of rows. In memory a row is its weights, and then the arrays of `state_names`.
class RowRule {
 public:
  explicit RowRule(const SparseOptions& options);

  void start_weights(Key key, float* weights) const;
  void start_row(Key key, float* row) const;

  /// Gives each row its own of the `gradients`. A null row's is dropped.
  void apply(std::span<float* const> rows, const float* gradients, const Update& update) const;

 private:
  SparseOptimizer optimizer_;
  std::size_t width_;
  std::size_t floats_;
  std::uint64_t seed_;
  float initial_range_;
  float initial_state_ = 0;
};

}  // namespace gradwire::ps
