#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ps/sparse/key_numbers.hpp"

namespace gradwire::ps {

/// The gradient of a table in one step: a row for each distinct key.
class RowGradients {
 public:
  explicit RowGradients(std::size_t width) : width_(width) {}

  /// Where these keys' rows are among the `values`. New ones are zero.
  std::vector<std::uint32_t> rows_of(std::span<const Key> keys);

  [[nodiscard]] std::span<const Key> keys() const { return numbers_.distinct(); }
  [[nodiscard]] std::span<float> values() { return values_; }

  /// Not finite only if some value is not.
  [[nodiscard]] double squares() const;

  void clear();

 private:
  std::size_t width_;
  KeyNumbers numbers_;
  std::vector<float> values_;
};

}  // namespace gradwire::ps
