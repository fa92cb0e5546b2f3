#include "train/step/buckets.hpp"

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
    if (!open) buckets_.push_back({.extent = extents[index], .end_parameter = index + 1});
    Bucket& bucket = buckets_.back();
    bucket.first_parameter = index;
    bucket.extent.count = extents[index].end() - bucket.extent.offset;
    open = bucket.extent.count * sizeof(float) < min_bytes;
  }
  if (!buckets_.empty()) buckets_.back().last = true;
}

void BucketQueue::restart() {
  awaited_ = trainable_;
  next_ = 0;
}

std::optional<Bucket> BucketQueue::pop() {
  if (next_ == buckets_.size()) return std::nullopt;
  for (std::size_t index = buckets_[next_].first_parameter; index < buckets_[next_].end_parameter; ++index) {
    if (awaits(index)) return std::nullopt;
  }
  return buckets_[next_++];
}

}  // namespace gradwire::train
