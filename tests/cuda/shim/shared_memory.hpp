#pragma once

#include <cstddef>
#include <span>

namespace gradwire::shim {

/// Fills __shared__ variables with NaN bytes before each block. They are a twin's only thread-local ones.
class SharedMemory {
 public:
  void begin_kernel(void* any_variable);
  void begin_next_block();

  [[nodiscard]] bool holds(const void* address) const;

 private:
  /// The variables of all kernels of the twin.
  std::span<std::byte> all_;
  /// The part that the kernel's first block changed.
  std::span<std::byte> used_;
  bool is_first_block_ = true;
};

}  // namespace gradwire::shim
