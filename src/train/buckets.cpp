#include "train/buckets.hpp"

#include <algorithm>

namespace gradwire::train {

BucketQueue::BucketQueue(std::span<const Extent> extents, const std::vector<bool>& trainable,
                         std::size_t min_bytes)
    : trainable_(trainable), awaited_(trainable) {
  bool open = false;
  for (std::size_t index = extents.size(); index-- > 0;) {
    if (!trainable[index]) {
      open = false;
      continue;
    }
    if (!open) entries_.push_back({.extent = extents[index]});
    Entry& entry = entries_.back();
    entry.parameters.push_back(index);
    entry.extent.count = extents[index].end() - entry.extent.offset;
    open = entry.extent.count * sizeof(float) < min_bytes;
  }
}

void BucketQueue::restart() {
  awaited_ = trainable_;
  next_ = 0;
}

std::optional<Bucket> BucketQueue::pop() {
  if (next_ == entries_.size()) return std::nullopt;
  const Entry& entry = entries_[next_];
  if (std::ranges::any_of(entry.parameters, [&](std::size_t index) { return awaits(index); })) {
    return std::nullopt;
  }
  ++next_;
  return Bucket{entry.extent, next_ == entries_.size()};
}

}  // namespace gradwire::train
