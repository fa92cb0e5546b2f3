#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "ps/sparse/rules.hpp"

namespace gradwire::ps {

/// How a record of `SparseShard::scan` starts. The weights and the optimizer's state follow, or zeros for a
/// candidate. It is the same whether or not a table admits and ages, so that those settings can change.
struct RecordHead {
  Key key = 0;
  /// The step of the last update. A table that does not age gives the present one.
  std::int64_t stamp = 0;
  /// A candidate's updates so far, and zero for a row.
  std::int64_t count = 0;
};

/// Records and entries are packed, so their fields may lie anywhere.
template <class Value>
Value load(const std::byte* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class Value>
void store(const Value& value, std::byte* to) {
  std::memcpy(to, &value, sizeof value);
}

}  // namespace gradwire::ps
