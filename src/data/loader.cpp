#include "data/loader.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include <gradwire/binding/data_wait.hpp>

#include "base/fail.hpp"
#include "base/placement.hpp"
#include "base/timeline.hpp"
#include "data/reading.hpp"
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

Loader::Loader(Source source, const LoaderOptions& options)
    : source_(source), options_(options), stream_(stream_of(options.device)), step_(options.steps.begin) {
  if (options.batch < 1) fail("a batch needs at least one sample, not {}", options.batch);
  if (options.granule < 1) fail("a granule needs at least one sample, not {}", options.granule);
  if (options.rank < 0 || options.rank >= options.ranks) {
    fail("there is no rank {} among {}", options.rank, options.ranks);
  }
  if (!options.device.is_cpu()) uploader_.emplace(options.device, stream_);
  // Not `start_thread`: a program that a dataset starts would inherit its blocked signals.
  thread_ = std::thread([this, timeline = Timeline::share_current()] {
    const TimelineScope scope(timeline, Track::loader);
    read_ahead();
  });
}

Loader::~Loader() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  drained_.notify_one();
  thread_.join();
}

std::optional<ChunkMark> Loader::next_chunk() { return take().chunk; }

Share Loader::next_share() {
  Slot slot = take();
  if (slot.share.global_samples == 0) fail("the loader has no batch left");
  if (slot.arrived) slot.arrived->hold_back(stream_);
  slot.share.starved_time = std::exchange(starved_, {});
  return std::move(slot.share);
}

Loader::Slot Loader::take() {
  const TracePhase phase("waiting for data");
  std::unique_lock lock(mutex_);
  if (ready_.empty()) {
    const Instant start = Clock::now();
    while (!filled_.wait_for(lock, data_poll_interval, [&] { return !ready_.empty() || finished_; })) {
      lock.unlock();
      poll_data_wait();
      lock.lock();
    }
    starved_ += Clock::now() - start;
  }
  if (ready_.empty()) return {};
  Slot slot = std::move(ready_.front());
  ready_.pop_front();
  ready_batches_ -= slot.chunk ? 0 : 1;
  ready_bytes_ -= slot.bytes;
  const bool refill = is_half_empty();
  lock.unlock();

  if (refill) drained_.notify_one();
  if (slot.error) std::rethrow_exception(slot.error);
  return slot;
}

// Each wake-up takes a core from the computation. So the thread fills the queue in one go, and then sleeps
// until half of it is gone.
bool Loader::put(Slot slot) {
  worked_ += Clock::now() - working_since_;
  if (!slot.chunk) slot.share.loading_time = std::exchange(worked_, {});
  std::unique_lock lock(mutex_);
  ready_batches_ += slot.chunk ? 0 : 1;
  ready_bytes_ += slot.bytes;
  ready_.push_back(std::move(slot));
  filled_.notify_one();
  if (is_full()) drained_.wait(lock, [&] { return closing_ || is_half_empty(); });
  working_since_ = Clock::now();
  return !closing_;
}

void Loader::read_ahead() {
  // A dataset makes its tensors on the CPU. If it turns to the GPU, it does so on the consumer's stream.
  const Placement on_device(options_.device, stream_);
  const Placement on_host(Device::cpu(), {});
  const ContextScope scope({.threads = 1, .recording = false});
  become_reader(options_.threads, [this] {
    const std::lock_guard lock(mutex_);
    return closing_;
  });
  try {
    read_pass();
  } catch (...) {
    forget_objections();
    put({.error = std::current_exception()});
  }
  const std::lock_guard lock(mutex_);
  finished_ = true;
  filled_.notify_one();
}

void Loader::read_pass() {
  const std::unique_ptr<DataStream::Reader> reader = source_.open({options_.batch, options_.epoch});
  Range samples;
  const auto read_next = [&] {
    const TraceSpan span(Track::loader, "next chunk");
    return reader->next();
  };
  while (const std::unique_ptr<Dataset> chunk = read_next()) {
    const std::int64_t size = chunk->size();
    if (size < 0) fail("a chunk's size is {}", size);
    samples = {samples.end, samples.end + size};
    if (size == 0 || samples.end < options_.position) {
      if (is_data_unwanted()) return;
    } else if (!put({.chunk = ChunkMark{samples.end, reader->checksum()}}) || !read_chunk(*chunk, samples)) {
      return;
    }
  }
}

bool Loader::read_chunk(const Dataset& chunk, Range samples) {
  std::vector<std::int64_t> order;
  if (options_.epoch) order = shuffled_order(samples.size(), options_.seed, *options_.epoch, samples.begin);
  for (std::int64_t begin = std::max<std::int64_t>(options_.position - samples.begin, 0);
       begin < samples.size(); ++step_) {
    const Range batch{begin, begin + std::min(options_.batch, samples.size() - begin)};
    if (step_ >= options_.steps.end || !put(load(chunk, order, batch))) return false;
    begin = batch.end;
  }
  return true;
}

Loader::Slot Loader::load(const Dataset& chunk, std::span<const std::int64_t> order, Range batch) try {
  const TraceSpan span(Track::loader, "batch", step_ + 1);
  const Range mine = options_.share_of_next
                         ? options_.share_of_next(batch.size())
                         : share_of(batch.size(), options_.rank, options_.ranks, options_.granule);
  std::vector<std::int64_t> indices(mine.size());
  std::iota(indices.begin(), indices.end(), batch.begin + mine.begin);
  if (!order.empty()) {
    for (std::int64_t& index : indices) index = order[index];
  }

  // Another seed than the step's own, or augmentation and dropout would draw the same numbers.
  const ContextScope scope({.threads = 1,
                            .recording = false,
                            .position = {~options_.seed, static_cast<std::uint64_t>(step_),
                                         static_cast<std::uint64_t>(mine.begin), mine.size()}});
  Batch samples = indices.empty() ? Batch{} : chunk.get(indices);
  if (samples.size() != mine.size()) {
    fail("Dataset::get was asked for {} samples and returned {}", mine.size(), samples.size());
  }
  raise_objections();
  Slot slot{.bytes = bytes_in(samples)};
  if (uploader_) slot.arrived = uploader_->start(samples);
  slot.share = {uploader_ ? std::move(samples) : samples.to(Device::cpu()), mine.begin, batch.size()};
  return slot;
} catch (...) {
  forget_objections();
  return {.error = std::current_exception()};
}

bool Loader::is_full() const {
  return ready_batches_ >= max_batches_ahead || (ready_batches_ >= 2 && ready_bytes_ >= max_bytes_ahead);
}

bool Loader::is_half_empty() const {
  return ready_batches_ < 2 ||
         (ready_batches_ <= max_batches_ahead / 2 && ready_bytes_ <= max_bytes_ahead / 2);
}

}  // namespace gradwire
