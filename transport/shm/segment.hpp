#pragma once

// The memory that the two ends of a link share. It starts as zeros, which is a valid state.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include <gradwire/transport.hpp>

namespace gradwire::shm {

inline constexpr std::size_t cache_line = 64;
inline constexpr std::size_t slot_count = 16;
inline constexpr std::size_t slot_bytes = std::size_t{32} << 10;

/// Where a lent message lies in the sender's registered memory.
struct Loan {
  std::uint64_t region;
  std::uint64_t offset;
};

struct alignas(cache_line) Slot {
  enum class Kind : std::uint32_t {
    copy,    ///< Holds the next piece of a message.
    loan,    ///< Points to a whole message. The sender waits until it has been read.
    forget,  ///< The region of `loan` is gone, and can be unmapped.
  };

  /// A tiny message shares the stamp's cache line, so it crosses between cores in one miss.
  std::byte* payload(std::size_t bytes) { return bytes <= tiny.size() ? tiny.data() : bulk.data(); }

  /// The number of slots that the sender had filled with this one. Written last.
  std::atomic<std::uint32_t> stamp;
  Kind kind;
  std::uint64_t length;
  Envelope envelope;
  union {
    Loan loan;
    std::array<std::byte, 24> tiny;
  };
  std::array<std::byte, slot_bytes> bulk;
};
static_assert(offsetof(Slot, bulk) == cache_line);

/// What one end writes, apart from `asleep`, which the end that rings also clears.
struct Side {
  /// How many of the other end's slots this end has finished with.
  alignas(2 * cache_line) std::atomic<std::uint64_t> consumed;
  alignas(2 * cache_line) std::atomic<std::uint32_t> asleep;
  /// Set before the buffers of this end's open loans go back to their owner.
  alignas(2 * cache_line) std::atomic<std::uint32_t> closed;
  std::array<Slot, slot_count> slots;
};

struct Segment {
  Side dialler;
  Side acceptor;
};

}  // namespace gradwire::shm
