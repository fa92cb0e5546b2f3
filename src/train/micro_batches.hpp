#pragma once

#include <algorithm>
#include <cstdint>

#include <gradwire/data.hpp>

#include "data/order.hpp"

namespace gradwire::train {

/// Calls `visit(part, range)` for consecutive parts of at most `limit` samples. Zero means no limit.
template <class Visitor>
void for_each_micro_batch(const Batch& batch, std::int64_t limit, Visitor&& visit) {
  const std::int64_t samples = batch.size();
  if (samples == 0) return;
  if (limit == 0 || limit >= samples) return visit(batch, Range{0, samples});
  for (std::int64_t begin = 0; begin < samples; begin += limit) {
    const Range range{begin, std::min(begin + limit, samples)};
    visit(batch.slice(range.begin, range.end), range);
  }
}

}  // namespace gradwire::train
