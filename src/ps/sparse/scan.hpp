#pragma once

// A shard's entries to records and back, as `SparseShard::scan` and `restore` describe it.

#include <cstddef>
#include <cstdint>
#include <span>

#include "ps/sparse/row_store.hpp"

namespace gradwire::ps {

std::size_t scan_records(const RowStore& shard, const SparseOptions& options, std::uint64_t& cursor,
                         std::int64_t steps, std::span<std::byte> room);

void restore_records(RowStore& shard, const SparseOptions& options, std::span<const std::byte> records);

}  // namespace gradwire::ps
