#include "ps/sparse/row_store.hpp"

#include <utility>

#include "base/fail.hpp"
#include "base/memory_room.hpp"

namespace gradwire::ps {

RowStore::RowStore(const SparseOptions& options, std::function<bool(Key)> is_pinned)
    : max_age_(options.max_age),
      max_bytes_(options.max_shard_bytes),
      is_pinned_(std::move(is_pinned)),
      rows_(head_bytes() + floats_per_key(options) * sizeof(float)),
      candidates_(head_bytes() + sizeof(std::uint32_t)) {}

// A shard that was a replica may be over the limit already, and can still use what it has.
void RowStore::require_within_limit(std::uint64_t more_bytes) const {
  if (max_bytes_ != 0 && more_bytes > 0 && bytes() + more_bytes > max_bytes_) {
    fail<OutOfMemory>(
        "a shard has {} bytes for its {} rows and {} for keys that await admission, and needs {} more, but "
        "max_shard_bytes is {}; raise that, add servers, or keep fewer keys with max_age",
        rows_.bytes(), rows_.size(), candidates_.bytes(), more_bytes, max_bytes_);
  }
}

void RowStore::require_of_host(std::uint64_t more_bytes) {
  const std::uint64_t total = bytes() + more_bytes;
  if (total <= granted_bytes_) return;
  // Asking takes as long as inserting some thousand keys.
  const std::uint64_t ahead = std::min<std::uint64_t>(total, 8U << 20U);
  require_host_memory(more_bytes + ahead,
                      fmt::format("growing a shard with {} rows in {} bytes", rows_.size(), bytes()));
  granted_bytes_ = total + ahead;
}

void RowStore::make_room(const std::function<Demand()>& survey) {
  Demand demand = survey();
  std::uint64_t unswept = std::max(rows_.size(), candidates_.size());
  bool is_trimmed = false;
  for (std::uint64_t portion = 4096;; portion *= 4) {
    const bool is_last_try = is_trimmed && (unswept == 0 || !ages());
    try {
      const std::uint64_t cost = rows_.cost_of(demand.rows) + candidates_.cost_of(demand.candidates);
      if (!is_last_try || !MemoryLeeway::is_granted()) require_within_limit(cost);
      require_of_host(cost);
      break;
    } catch (const OutOfMemory&) {
      if (is_last_try) throw;
    }
    reclaim(portion);
    unswept -= std::min(unswept, portion);
    demand = survey();
    rows_.trim(demand.rows);
    candidates_.trim(demand.candidates);
    is_trimmed = true;
  }
  rows_.reserve(demand.rows);
  candidates_.reserve(demand.candidates);
}

bool RowStore::try_to_make_room(const Demand& demand) {
  const std::uint64_t cost = rows_.cost_of(demand.rows) + candidates_.cost_of(demand.candidates);
  if (cost > 0 && max_bytes_ != 0 && bytes() + cost > max_bytes_ - max_bytes_ / 16) return false;
  try {
    require_of_host(cost);
  } catch (const OutOfMemory&) {
    return false;
  }
  rows_.reserve(demand.rows);
  candidates_.reserve(demand.candidates);
  return true;
}

void RowStore::reclaim(std::uint64_t count) {
  if (!ages() || clock_ <= max_age_) return;
  const auto is_dead = [this](const std::byte* entry) {
    return !is_alive(entry) && !is_pinned_(load<Key>(entry));
  };
  rows_.sweep(count, is_dead);
  candidates_.sweep(count, is_dead);
}

}  // namespace gradwire::ps
