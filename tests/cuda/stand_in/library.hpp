#pragma once

// What the stand-ins for cuBLASLt, cuDNN and NCCL share.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

#include "cuda/stand_in/device.hpp"

namespace gradwire::stand_in {

/// Thrown inside a stand-in. Its C function returns `status`.
template <class Status>
struct Refusal {
  Status status;
  std::string why;
};

template <class Status>
void require(bool holds, Status status, const char* why) {
  if (!holds) throw Refusal<Status>{status, why};
}

/// Memory that queued work reads or writes.
struct Region {
  const void* first = nullptr;
  std::size_t bytes = 0;

  [[nodiscard]] std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(first); }

  [[nodiscard]] bool overlaps(const Region& other) const {
    return bytes > 0 && other.bytes > 0 && address() < other.address() + other.bytes &&
           other.address() < address() + bytes;
  }

  /// The libraries do not check pointers: a kernel faults, or reads what is not its own.
  void must_be_on(int device, const char* what) const {
    if (bytes == 0 || is_reachable(device, first, bytes)) return;
    misuse(std::string(what) + ": its " + std::to_string(bytes) + " bytes are not in one allocation of GPU " +
           std::to_string(device));
  }
};

inline bool is_aligned(const void* pointer, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

/// Leaves NaNs at both ends of a workspace, as all of it would take too long.
inline void scribble(void* workspace, std::size_t bytes) {
  const std::size_t part = std::min<std::size_t>(bytes, 4096);
  if (part == 0) return;
  std::memset(workspace, 0xff, part);
  std::memset(static_cast<std::byte*>(workspace) + bytes - part, 0xff, part);
}

/// Keeps ten bits of each mantissa, as tensor cores do with their inputs.
inline void round_to_tf32(std::span<float> values) {
  for (float& value : values) {
    if (!std::isfinite(value)) continue;
    value = std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & ~0x1fffU);
  }
}

/// Elements that are float32, or bfloat16, which is its upper half.
struct Numbers {
  [[nodiscard]] std::size_t element_bytes() const { return are_bfloat16 ? 2 : 4; }

  [[nodiscard]] float read(const void* array, std::int64_t i) const {
    if (!are_bfloat16) return static_cast<const float*>(array)[i];
    return std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t*>(array)[i]} << 16U);
  }

  /// Rounds to nearest, ties to even.
  void write(void* array, std::int64_t i, float value) const {
    if (are_bfloat16) {
      const auto bits = std::bit_cast<std::uint32_t>(value);
      static_cast<std::uint16_t*>(array)[i] =
          std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16U) % 2) >> 16U;
    } else {
      static_cast<float*>(array)[i] = value;
    }
  }

  bool are_bfloat16 = false;
};

/// c[m, n] += a[m, k] b[k, n], all of them packed and column-major.
inline void add_product(std::int64_t m, std::int64_t n, std::int64_t k, const float* __restrict a,
                        const float* __restrict b, float* __restrict c) {
  for (std::int64_t j = 0; j < n; ++j, b += k, c += m) {
    std::int64_t l = 0;
    for (; l + 4 <= k; l += 4) {
      const float* x = a + l * m;
      for (std::int64_t i = 0; i < m; ++i) {
        c[i] += (x[i] * b[l] + x[m + i] * b[l + 1]) + (x[2 * m + i] * b[l + 2] + x[3 * m + i] * b[l + 3]);
      }
    }
    for (; l < k; ++l) {
      for (std::int64_t i = 0; i < m; ++i) c[i] += a[l * m + i] * b[l];
    }
  }
}

}  // namespace gradwire::stand_in
