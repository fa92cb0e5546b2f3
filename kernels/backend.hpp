#pragma once

#include <cstddef>
#include <memory>

#include <gradwire/device.hpp>
#include <gradwire/error.hpp>

#include "kernels/kernels.hpp"

namespace gradwire::kernels {

/// Where a launch runs. Each back end reads the field that it has a use for.
struct Queue {
  /// Zero means all usable cores.
  int threads = 0;
  Stream stream;
  bool tf32 = false;
};

/// One device's memory and kernels.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Uninitialised memory for launches on `stream`, aligned to 64 bytes. Freed blocks are kept for the next
  /// step.
  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate(std::size_t bytes, Stream stream) = 0;

  virtual void launch(const Kernel& kernel, const Queue& queue) = 0;

  /// Whether `ConvTail::relu_pool` exists for this shape, in the backward kernel too.
  [[nodiscard]] virtual bool fuses_pooling(const ConvShape& shape, bool needs_dx) const = 0;

  /// Whether the kernels for bfloat16 may be launched.
  [[nodiscard]] virtual bool has_bf16() const = 0;

  /// Whether they beat the float32 kernel of this convolution, although they cannot pool.
  [[nodiscard]] virtual bool gains_from_bf16(const ConvShape& shape, ConvTail tail) const = 0;
};

/// A GPU has run the check on its first use, and its results were wrong.
class Miscomputed : public Error {
 public:
  using Error::Error;
};

/// Throws if the device has no back end, or if a GPU fails the check on its first use.
Backend& backend_for(Device device);

/// Loads the GPUs' kernels, but opens no GPU. Throws Absent with the reason.
void require_cuda_kernels();

}  // namespace gradwire::kernels
