#pragma once

#include <cstddef>
#include <memory>

#include "kernels/kernels.hpp"

namespace gradwire::kernels::cpu {

/// Uninitialised memory aligned to a cache line. The block freed last is handed out first, still warm.
std::shared_ptr<std::byte> allocate_block(std::size_t bytes);

/// Working memory for the length of one kernel.
template <class T>
class ScratchOf {
 public:
  explicit ScratchOf(Index count) : block_(allocate_block(static_cast<std::size_t>(count) * sizeof(T))) {}

  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(block_.get()); }

 private:
  std::shared_ptr<std::byte> block_;
};

using Scratch = ScratchOf<float>;

}  // namespace gradwire::kernels::cpu
