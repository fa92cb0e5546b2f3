#include "data/loader.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/fail.hpp"
#include "base/placement.hpp"
#include "tensor/context.hpp"
#include "tensor/objections.hpp"

namespace gradwire {
namespace {

std::size_t bytes_in(const Batch& batch) {
  std::size_t bytes = 0;
  for (const auto& [name, tensor] : batch.fields())
    bytes += tensor.shape().elements() * size_of(tensor.dtype());
  return bytes;
}

}  // namespace

Loader::Loader(const Dataset& dataset, const LoaderOptions& options)
    : dataset_(dataset),
      options_(options),
      samples_(dataset.size()),
      stream_(stream_of(options.device)),
      next_step_(options.steps.begin) {
  if (options.batch < 1) fail("a batch needs at least one sample, not {}", options.batch);
  if (options.rank < 0 || options.rank >= options.ranks) {
    fail("there is no rank {} among {}", options.rank, options.ranks);
  }
  if (options.steps.begin < 0) fail("there is no step {}", options.steps.begin);
  if (samples_ < 1 && options.steps.size() > 0) fail("the dataset has no samples: its size is {}", samples_);
  if (!options.device.is_cpu()) uploader_.emplace(options.device, stream_);
  thread_ = std::thread([this] { read_ahead(); });
}

Loader::~Loader() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  drained_.notify_one();
  thread_.join();
}

std::optional<Share> Loader::next() {
  if (next_step_ >= options_.steps.end) return std::nullopt;
  ++next_step_;

  std::unique_lock lock(mutex_);
  filled_.wait(lock, [&] { return !ready_.empty(); });
  Slot slot = std::move(ready_.front());
  ready_.pop_front();
  ready_bytes_ -= slot.bytes;
  const bool refill = is_half_empty();
  lock.unlock();

  if (refill) drained_.notify_one();
  if (slot.error) std::rethrow_exception(slot.error);
  if (slot.arrived) slot.arrived->hold_back(stream_);
  return std::move(slot.share);
}

// Each wake-up takes a core from the computation. So the thread fills the queue in one go, and then sleeps
// until half of it is gone.
void Loader::read_ahead() {
  // A dataset makes its tensors on the CPU. If it turns to the GPU, it does so on the consumer's stream.
  const Placement on_device(options_.device, stream_);
  const Placement on_host(Device::cpu(), {});
  for (std::int64_t step = options_.steps.begin; step < options_.steps.end; ++step) {
    Slot slot = load(step);
    std::unique_lock lock(mutex_);
    ready_bytes_ += slot.bytes;
    ready_.push_back(std::move(slot));
    filled_.notify_one();
    if (is_full()) drained_.wait(lock, [&] { return closing_ || is_half_empty(); });
    if (closing_) return;
  }
}

Loader::Slot Loader::load(std::int64_t step) try {
  const std::int64_t epoch_steps = steps_per_epoch(samples_, options_.batch);
  const std::int64_t start = step % epoch_steps * options_.batch;
  const std::int64_t global_samples = std::min(options_.batch, samples_ - start);
  const Range mine = share_of(global_samples, options_.rank, options_.ranks);

  // Another seed than the step's own, or augmentation and dropout would draw the same numbers.
  const ContextScope scope({.threads = 1,
                            .recording = false,
                            .position = {~options_.seed.value_or(0), static_cast<std::uint64_t>(step),
                                         static_cast<std::uint64_t>(mine.begin), mine.size()}});
  Batch batch;
  if (mine.size() > 0)
    batch = dataset_.get(indices_at(step / epoch_steps, {start + mine.begin, start + mine.end}));
  if (batch.size() != mine.size()) {
    fail("Dataset::get was asked for {} samples and returned {}", mine.size(), batch.size());
  }
  raise_objections();
  Slot slot{.bytes = bytes_in(batch)};
  if (uploader_) slot.arrived = uploader_->start(batch);
  slot.share = {uploader_ ? std::move(batch) : batch.to(Device::cpu()), mine.begin, global_samples};
  return slot;
} catch (...) {
  forget_objections();
  return {.error = std::current_exception()};
}

std::vector<std::int64_t> Loader::indices_at(std::int64_t epoch, Range positions) {
  if (!options_.seed) {
    std::vector<std::int64_t> indices(positions.size());
    std::iota(indices.begin(), indices.end(), positions.begin);
    return indices;
  }
  if (epoch != order_epoch_) {
    order_ = shuffled_order(samples_, *options_.seed, epoch);
    order_epoch_ = epoch;
  }
  return {order_.begin() + positions.begin, order_.begin() + positions.end};
}

bool Loader::is_full() const {
  return ready_.size() >= max_batches_ahead || (ready_.size() >= 2 && ready_bytes_ >= max_bytes_ahead);
}

bool Loader::is_half_empty() const {
  return ready_.size() < 2 || (ready_.size() <= max_batches_ahead / 2 && ready_bytes_ <= max_bytes_ahead / 2);
}

}  // namespace gradwire
