#include "kernels/backend.hpp"

#include "base/fail.hpp"
#include "kernels/cpu/backend.hpp"

namespace gradwire::kernels {

Backend& backend_for(Device device) {
  if (device.kind != Device::Kind::cpu) fail("there is no back end for {}", to_string(device));
  return cpu::backend();
}

}  // namespace gradwire::kernels
