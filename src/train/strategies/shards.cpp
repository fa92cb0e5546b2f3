#include "train/strategies/shards.hpp"

#include <algorithm>
#include <utility>

namespace gradwire::train {

Shards::Shards(std::vector<Extent> stripes, int rank, int ranks)
    : stripes_(std::move(stripes)), rank_(rank), ranks_(ranks) {}

std::vector<Shards::Cut> Shards::cut(Extent extent) const {
  std::vector<Cut> cuts;
  auto stripe = std::ranges::upper_bound(stripes_, extent.offset, {}, &Extent::end);
  for (; stripe != stripes_.end() && stripe->offset < extent.end(); ++stripe) {
    Cut cut{.extent = extent.within(*stripe)};
    if (cut.extent.count == 0) continue;
    const std::size_t block = stripe->count / ranks_;
    const auto block_of = [&](std::size_t rank) { return Extent{stripe->offset + rank * block, block}; };
    for (std::size_t rank = 0; rank < ranks_; ++rank)
      cut.counts.push_back(extent.within(block_of(rank)).count);
    cut.own = extent.within(block_of(rank_));
    cut.in_shard = stripe->offset / ranks_ + (cut.own.offset - block_of(rank_).offset);
    cuts.push_back(std::move(cut));
  }
  return cuts;
}

}  // namespace gradwire::train
