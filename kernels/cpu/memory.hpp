#pragma once

#include <cstddef>
#include <memory>

#include "kernels/kernels.hpp"

namespace gradwire::kernels::cpu {

/// Uninitialised memory aligned to a cache line. The block freed last is handed out first, still warm.
std::shared_ptr<std::byte> allocate_block(std::size_t bytes);

/// Working memory for the length of one kernel.
class Scratch {
 public:
  explicit Scratch(Index floats) : block_(allocate_block(static_cast<std::size_t>(floats) * sizeof(float))) {}

  [[nodiscard]] float* data() const { return reinterpret_cast<float*>(block_.get()); }

 private:
  std::shared_ptr<std::byte> block_;
};

}  // namespace gradwire::kernels::cpu
