#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/gpu.hpp"
#include "base/timeline.hpp"
#include "train/step/buckets.hpp"

namespace gradwire::train {

/// Takes buckets in turn on a thread of its own, and on a GPU on a stream of its own. So work that waits for
/// other ranks between its kernels does not hold up backward.
class Courier {
 public:
  /// It queues its kernels on the given stream, which waits for the bucket's gradients.
  using Delivery = std::function<void(const Bucket&, Stream)>;

  /// `most_buckets` is the most between two calls of `wait`.
  Courier(Device device, std::size_t most_buckets, Delivery deliver);
  ~Courier();
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;

  void post(const Bucket& bucket);

  /// Returns when all are delivered, for this thread's stream too. Throws what a delivery threw, after which
  /// the rest were dropped.
  void wait();

 private:
  void work();
  void deliver(const Bucket& bucket, std::size_t place);

  Device device_;
  Delivery deliver_;
  /// These three are for a GPU alone.
  std::shared_ptr<const Stream> stream_;
  std::vector<std::unique_ptr<GpuEvent>> gradients_ready_;
  std::unique_ptr<GpuEvent> all_delivered_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Bucket> posted_;
  /// That of the thread which has posted them.
  std::shared_ptr<Timeline> timeline_;
  std::size_t delivered_ = 0;
  bool stopping_ = false;
  /// The courier's while it has a bucket.
  std::exception_ptr error_;
  std::thread thread_;
};

}  // namespace gradwire::train
