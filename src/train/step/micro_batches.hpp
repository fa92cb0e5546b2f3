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

/// Calls `visit(part, number)` for a reproducible run's micro-batches, of which the first has this number.
/// Each is a copy, so that not even its alignment depends on the share that it came in.
template <class Visitor>
void for_each_fixed_micro_batch(const Batch& share, std::int64_t size, std::int64_t number, Visitor&& visit) {
  for_each_micro_batch(share, size, [&](const Batch& view, Range /*range*/) {
    Batch part;
    for (const auto& [name, tensor] : view.fields()) part.add(name, tensor.clone());
    visit(part, number++);
  });
}

}  // namespace gradwire::train
