#pragma once

#include <memory>

#include <gradwire/data.hpp>

#include "base/gpu.hpp"

namespace gradwire {

/// Copies batches to a GPU on a stream of its own, while the consumer's stream computes.
class Uploader {
 public:
  /// Batches take their memory from the consumer's stream, since that is where it is used last.
  Uploader(Device device, Stream consumer);

  /// Holds the consumer's stream back behind all copies, so that batches that were never used can go.
  ~Uploader();
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;

  /// Replaces the batch's tensors. The consumer's stream must be held back by the result before it uses them.
  std::unique_ptr<GpuEvent> start(Batch& batch);

 private:
  void drain() noexcept;

  Gpu& gpu_;
  Stream consumer_;
  std::shared_ptr<const Stream> copies_;
  std::unique_ptr<GpuEvent> mark_;
};

}  // namespace gradwire
