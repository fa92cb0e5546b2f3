#pragma once

// Lines into tensors. Each throws an IoError that names the line that is at fault.

#include <cstdint>
#include <span>

#include <gradwire/data.hpp>

#include "data/clicks/line_reader.hpp"

namespace gradwire::clicks {

/// "keys" and "values".
Batch parse_libsvm(std::span<const Line> lines);

/// The columns that follow the label.
struct Columns {
  std::int64_t numeric = 0;
  std::int64_t categorical = 0;
};

/// "x" and "keys".
Batch parse_criteo(std::span<const Line> lines, Columns columns);

}  // namespace gradwire::clicks
