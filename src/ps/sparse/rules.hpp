#pragma once

// What workers and servers both know of a sparse table.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/sparse.hpp>

namespace gradwire::ps {

using Key = std::uint64_t;

inline constexpr std::int64_t max_row_width = 4096;
inline constexpr std::int64_t max_admit_at = 1'000'000'000;

/// Throws InvalidArgument if a setting is out of range.
void validate(const SparseOptions& options);

/// "sgd", "adagrad", "adam" or "ftrl".
std::string_view name_of(const SparseOptimizer& optimizer);

/// What the optimizer keeps behind a row's weights. Each is as wide as they are.
std::vector<std::string_view> state_names(const SparseOptimizer& optimizer);

/// A row's weights and its optimizer state.
std::size_t floats_per_key(const SparseOptions& options);

/// All settings, so that different options read differently.
std::string describe(const SparseOptions& options);

/// The bytes of one key with all that a table knows of it, as `SparseShard::scan` gives them. They start with
/// the key, and are a multiple of 8.
std::size_t record_bytes(const SparseOptions& options);

/// Even for any keys, and independent of where a shard then puts them.
inline int shard_of(Key key, int shards) {
  const std::uint64_t mixed = (key ^ (key >> 32U)) * 0xd6e8feb86659fd93;
  return static_cast<int>((mixed >> 32U) * static_cast<std::uint64_t>(shards) >> 32U);
}

}  // namespace gradwire::ps
