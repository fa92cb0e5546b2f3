#include "data/uploader.hpp"

#include "base/placement.hpp"
#include "tensor/impl.hpp"

namespace gradwire {

Uploader::Uploader(Device device, Stream consumer)
    : gpu_(gpu_of(device)), consumer_(consumer), copies_(gpu_.make_stream()), mark_(gpu_.make_event()) {}

Uploader::~Uploader() { drain(); }

void Uploader::drain() noexcept {
  try {
    mark_->record(*copies_);
    mark_->hold_back(consumer_);
  } catch (const std::exception&) {
    // The GPU has failed, and runs no more copies.
  }
}

std::unique_ptr<GpuEvent> Uploader::start(Batch& batch) {
  const Device device = gpu_.info().device;
  const Placement placement(device, consumer_);
  Batch uploaded;
  for (const auto& [name, tensor] : batch.fields()) {
    uploaded.add(name, tensor.device().is_cpu() ? make_like(tensor, device) : tensor.to(device));
  }
  // Work that is still queued for the consumer may use that memory for what it held before.
  mark_->record(consumer_);
  mark_->hold_back(*copies_);
  try {
    for (const auto& [name, tensor] : batch.fields()) {
      if (tensor.device().is_cpu())
        gpu_.upload(data_of<void>(uploaded[name]), stored_bytes(tensor), *copies_);
    }
    std::unique_ptr<GpuEvent> arrived = gpu_.make_event();
    arrived->record(*copies_);
    batch = std::move(uploaded);
    return arrived;
  } catch (const std::exception&) {
    drain();
    throw;
  }
}

}  // namespace gradwire
