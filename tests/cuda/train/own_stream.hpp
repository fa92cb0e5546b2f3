#pragma once

#include <memory>

#include <gradwire/context.hpp>

#include "base/gpu.hpp"

/// While it lives, ops go to a stream that nothing is ordered with by default, so that every wait counts.
struct OwnStream {
  explicit OwnStream(gradwire::Device device = gradwire::Device::cuda())
      : stream(gradwire::gpu_of(device).make_stream()), scope(device, *stream) {}

  std::shared_ptr<const gradwire::Stream> stream;
  gradwire::DeviceScope scope;
};
