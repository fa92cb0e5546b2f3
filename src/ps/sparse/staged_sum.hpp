#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ps/sparse/key_numbers.hpp"

namespace gradwire::ps {

/// Gradients added up by key, in order of first appearance.
class StagedSum {
 public:
  explicit StagedSum(std::size_t width) : width_(width) {}

  /// Shows `accept` the keys that are new to the sum. If that throws, or memory is short, nothing is added.
  void add(std::span<const Key> keys, const float* gradients,
           const std::function<void(std::span<const Key> fresh)>& accept);

  [[nodiscard]] std::span<const Key> keys() const { return keys_.distinct(); }
  [[nodiscard]] bool contains(Key key) const { return keys_.contains(key); }
  [[nodiscard]] const float* gradients() const { return sums_.data(); }
  [[nodiscard]] double squares() const;

  void clear();

 private:
  std::size_t width_;
  KeyNumbers keys_;
  std::vector<float> sums_;
  std::vector<std::uint32_t> numbers_;
};

}  // namespace gradwire::ps
