#include "train/strategies/courier.hpp"

#include <utility>

#include "base/placement.hpp"
#include "base/thread.hpp"
#include "base/waiting.hpp"

namespace gradwire::train {

Courier::Courier(Device device, std::size_t most_buckets, Delivery deliver)
    : device_(device), deliver_(std::move(deliver)) {
  posted_.reserve(most_buckets);
  if (!device.is_cpu()) {
    Gpu& gpu = gpu_of(device);
    stream_ = gpu.make_stream(Gpu::Priority::urgent);
    while (gradients_ready_.size() < most_buckets) gradients_ready_.push_back(gpu.make_event());
    all_delivered_ = gpu.make_event();
  }
  thread_ = start_thread("gw-courier", [this] { work(); });
}

Courier::~Courier() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  changed_.notify_all();
  thread_.join();
}

void Courier::post(const Bucket& bucket) {
  if (stream_) gradients_ready_.at(posted_.size())->record(stream_of(device_));
  std::unique_lock lock(mutex_);
  posted_.push_back(bucket);
  timeline_ = Timeline::share_current();
  lock.unlock();
  changed_.notify_all();
}

void Courier::wait() {
  const Waiting waiting;
  std::unique_lock lock(mutex_);
  if (posted_.empty()) return;
  changed_.wait(lock, [&] { return delivered_ == posted_.size(); });
  posted_.clear();
  delivered_ = 0;
  const std::exception_ptr error = std::exchange(error_, nullptr);
  if (stream_) {
    all_delivered_->record(*stream_);
    all_delivered_->hold_back(stream_of(device_));
  }
  if (error) std::rethrow_exception(error);
}

void Courier::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || delivered_ < posted_.size(); });
    if (stopping_) return;
    const std::size_t place = delivered_;
    const Bucket bucket = posted_[place];
    const TimelineScope scope(timeline_, Track::compression);
    lock.unlock();
    if (!error_) deliver(bucket, place);
    lock.lock();
    if (++delivered_ == posted_.size()) changed_.notify_all();
  }
}

void Courier::deliver(const Bucket& bucket, std::size_t place) {
  const TraceSpan span(Track::compression, "bucket", static_cast<std::int64_t>(place) + 1);
  try {
    if (stream_) gradients_ready_[place]->hold_back(*stream_);
    deliver_(bucket, stream_ ? *stream_ : Stream{});
  } catch (...) {
    error_ = std::current_exception();
  }
}

}  // namespace gradwire::train
