#pragma once

// The built-in functions that kernels may use. A kernel has one real thread, so atomics are plain updates.

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstring>
#include <type_traits>
#include <utility>

#include "cuda/shim/grid.hpp"

namespace gradwire::shim {

/// `source` maps a lane's place in its group of `width` to the place that it reads, which may lie outside.
template <class T, class Source>
T shuffle(unsigned mask, Exchange kind, T value, int width, Source source) {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= sizeof(std::uint64_t));
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  const auto lane = static_cast<int>(own_lane());
  const int first = lane & ~(width - 1);
  const int wanted = first + source(lane - first);
  // Only a butterfly may read from an earlier group.
  const bool is_inside = wanted < first + width && (wanted >= first || kind == Exchange::butterfly);
  bits = meet_warp(mask, kind, bits, static_cast<unsigned>(is_inside ? wanted : lane));
  std::memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}

template <class T>
concept Word = std::integral<T> && sizeof(T) >= 4;

}  // namespace gradwire::shim

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names

inline constexpr int warpSize = 32;

inline int __syncthreads_count(int vote, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return gradwire::shim::meet_block(file, line, vote != 0);
}
inline int __syncthreads_or(int vote, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return __syncthreads_count(vote, file, line) > 0;
}
inline int __syncthreads_and(int vote, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return __syncthreads_count(!vote, file, line) == 0;
}
inline void __syncthreads(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  __syncthreads_count(0, file, line);
}
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}

inline void __syncwarp(unsigned mask = ~0U) {
  gradwire::shim::meet_warp(mask, gradwire::shim::Exchange::nothing, 0, 0);
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return static_cast<unsigned>(
      gradwire::shim::meet_warp(mask, gradwire::shim::Exchange::ballot, vote != 0, 0));
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
  using namespace gradwire::shim;
  return shuffle(mask, Exchange::index, value, width, [&](int /*own*/) { return lane & (width - 1); });
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  using namespace gradwire::shim;
  return shuffle(mask, Exchange::up, value, width,
                 [&](int own) { return own - static_cast<int>(delta % 32); });
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  using namespace gradwire::shim;
  return shuffle(mask, Exchange::down, value, width,
                 [&](int own) { return own + static_cast<int>(delta % 32); });
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  using namespace gradwire::shim;
  const auto lane = static_cast<int>(own_lane());
  return shuffle(mask, Exchange::butterfly, value, width,
                 [&](int own) { return own + (lane ^ (bits & 31)) - lane; });
}

template <class T>
T __ldg(const T* address) {
  return *address;
}
template <class T>
T __ldcg(const T* address) {
  return *address;
}
template <class T>
void __stwb(T* address, T value) {
  *address = value;
}

#define GRADWIRE_ATOMIC(name, result)                 \
  template <gradwire::shim::Word T>                   \
  T name(T* address, std::type_identity_t<T> value) { \
    const T old = *address;                           \
    return std::exchange(*address, result);           \
  }
GRADWIRE_ATOMIC(atomicAdd, std::make_unsigned_t<T>(old) + value)
GRADWIRE_ATOMIC(atomicSub, std::make_unsigned_t<T>(old) - value)
GRADWIRE_ATOMIC(atomicMin, std::min(old, value))
GRADWIRE_ATOMIC(atomicMax, std::max(old, value))
GRADWIRE_ATOMIC(atomicAnd, (old & value))
GRADWIRE_ATOMIC(atomicOr, (old | value))
GRADWIRE_ATOMIC(atomicXor, (old ^ value))
GRADWIRE_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
#undef GRADWIRE_ATOMIC

template <gradwire::shim::Word T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, value);
}
template <gradwire::shim::Word T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return std::exchange(*address, *address == expected ? value : *address);
}

template <std::integral A, std::integral B>
std::common_type_t<A, B> min(A a, B b) {
  return std::min<std::common_type_t<A, B>>(a, b);
}
template <std::integral A, std::integral B>
std::common_type_t<A, B> max(A a, B b) {
  return std::max<std::common_type_t<A, B>>(a, b);
}

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __clz(int bits) { return std::countl_zero(static_cast<unsigned>(bits)); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned>(std::uint64_t{a} * b >> 32U);
}
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }

// Macros, because the C library declares some of these names for itself.
#define rsqrtf(x) (1.0F / std::sqrt(static_cast<float>(x)))
#define __expf(x) std::exp(static_cast<float>(x))
#define __logf(x) std::log(static_cast<float>(x))

// NOLINTEND(readability-identifier-naming)
