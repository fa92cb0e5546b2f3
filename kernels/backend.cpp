#include "kernels/backend.hpp"

#include "base/fail.hpp"
#include "base/module.hpp"
#include "kernels/cpu/backend.hpp"

namespace gradwire::kernels {

void require_cuda_kernels() { load_module("cuda_kernels", "gradwire_cuda_backend"); }

Backend& backend_for(Device device) {
  if (!device.is_cpu()) fail("there is no back end for {}", to_string(device));
  return cpu::backend();
}

}  // namespace gradwire::kernels
