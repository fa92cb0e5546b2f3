#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/mapping.hpp"

namespace gradwire::ps {

inline constexpr std::size_t cache_line = 64;

/// Asks for the cache lines of an element, or the first few of a long one. It has no loop, so that many fit
/// into the processor's window.
inline void prefetch(const std::byte* start, std::size_t bytes) {
  __builtin_prefetch(start);
  if (bytes > cache_line) __builtin_prefetch(start + cache_line);
  if (bytes > 2 * cache_line) __builtin_prefetch(start + 2 * cache_line);
  if (bytes > 3 * cache_line) __builtin_prefetch(start + 3 * cache_line);
  __builtin_prefetch(start + bytes - 1);
  asm volatile("");  // or GCC finds that a loop of these has no effect, and drops it
}

/// Cuts the pages of many arrays from few mappings, which can so lie in huge pages.
class PagePool {
 public:
  explicit PagePool(std::size_t element_bytes) : element_bytes_(element_bytes) {}
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;

  [[nodiscard]] std::size_t element_bytes() const { return element_bytes_; }

  /// Room for 2^level elements. It is resident, so that the system counts it as taken. Throws OutOfMemory.
  std::byte* take(unsigned level);
  void give_back(std::byte* page, unsigned level) { returned_[level].push_back(page); }

 private:
  std::size_t element_bytes_;
  std::vector<Mapping> mappings_;
  std::size_t mapped_bytes_ = 0;
  std::span<std::byte> uncut_;
  std::array<std::vector<std::byte*>, 32> returned_;
};

/// An array that grows without moving, so that growth never needs the old and the new memory at once. Its
/// first pages hold one element each. From there on, each level has 2^fineness pages of twice the size
/// before. So less than one part in 2^fineness is spare at any length, and a coarser array has a shorter list
/// of pages.
class PagedArray {
 public:
  PagedArray(PagePool& pool, unsigned fineness)
      : element_bytes_(static_cast<std::uint32_t>(pool.element_bytes())), fineness_(fineness), pool_(&pool) {}

  std::byte* operator[](std::uint32_t index) const {
    const std::size_t within = index & ((1U << level_of(index)) - 1);
    return pages_[page_of(index)] + within * element_bytes_;
  }

  /// The elements from `index` to here follow one another in memory.
  [[nodiscard]] std::uint32_t end_of_page(std::uint32_t index) const {
    return (index | ((1U << level_of(index)) - 1)) + 1;
  }

  [[nodiscard]] std::size_t element_bytes() const { return element_bytes_; }
  [[nodiscard]] std::uint32_t capacity() const { return capacity_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_for(capacity_); }

  /// What an array with room for `count` elements takes.
  [[nodiscard]] std::uint64_t bytes_for(std::uint32_t count) const;

  /// Both end with room for at least `count` elements. New ones hold anything.
  void grow(std::uint32_t count);
  void shrink(std::uint32_t count);

 private:
  [[nodiscard]] unsigned level_of(std::uint32_t index) const {
    return std::bit_width((index >> fineness_) | 1U) - 1U;
  }
  [[nodiscard]] std::uint32_t page_of(std::uint32_t index) const {
    return (level_of(index) << fineness_) + (index >> level_of(index));
  }

  std::vector<std::byte*> pages_;
  std::uint32_t element_bytes_;
  std::uint32_t capacity_ = 0;
  unsigned fineness_;
  PagePool* pool_;
};

}  // namespace gradwire::ps
