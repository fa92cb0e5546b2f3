#pragma once

#include "base/cuda/context.hpp"
#include "base/cuda/status.hpp"
#include "base/gpu.hpp"

namespace gradwire::cuda {

class Event final : public GpuEvent {
 public:
  explicit Event(const Context& context) : context_(context) {
    const Context::Entered entered(context_);
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "make an event");
  }
  ~Event() override {
    context_.release([&] { cudaEventDestroy(event_); });
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  void record(Stream stream) override {
    const Context::Entered entered(context_);
    check(cudaEventRecord(event_, native(stream)), "record an event on the stream");
  }

  void hold_back(Stream stream) override {
    const Context::Entered entered(context_);
    check(cudaStreamWaitEvent(native(stream), event_, cudaEventWaitDefault), "make a stream wait");
  }

  bool is_reached() override {
    const Context::Entered entered(context_);
    const cudaError_t status = cudaEventQuery(event_);
    if (status != cudaErrorNotReady) check(status, "finish its queued work");
    return status == cudaSuccess;
  }

 private:
  const Context& context_;
  cudaEvent_t event_ = nullptr;
};

}  // namespace gradwire::cuda
