#pragma once

#include <gradwire/device.hpp>

namespace gradwire {

/// While it lives, `device` is this thread's current one, and its ops go to `stream`. Unlike a DeviceScope,
/// it orders that stream with no other.
class GRADWIRE_API Placement {
 public:
  Placement(Device device, Stream stream);
  ~Placement();
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;

  const Device device;
  const Stream stream;
  const Placement* const outer;
};

/// Where this thread's ops on `device` are queued.
GRADWIRE_API Stream stream_of(Device device);

}  // namespace gradwire
