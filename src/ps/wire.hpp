#pragma once

// What travels between a client and a shard. docs/parameter-server.md describes the protocol.

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <gradwire/transport.hpp>
#include "collective/allocator.hpp"
#include "ps/update.hpp"

namespace gradwire::ps {

/// The most that one order carries, there and back together. It stays in a core's cache.
inline constexpr std::size_t piece_bytes = std::size_t{256} << 10U;
/// A dense order lies within one block of its shard.
inline constexpr std::size_t block_floats = piece_bytes / sizeof(float);
/// A link has at most this many orders without an answer.
inline constexpr std::size_t window = 64;
/// An order that expects no result has room for the reason of a refusal.
inline constexpr std::size_t max_reason_bytes = 1024;

enum class Op : std::uint8_t {
  read,     ///< Dense: floats of `array` from `offset` on.
  look_up,  ///< Sparse: keys, for their rows.
  squares,
  count,  ///< Dense: the updates so far. Sparse: SparseCounts.
  scan,   ///< `offset` is the cursor, and the answer's number the next.

  // These change a table, and so go on to the replica.
  declare,  ///< With an `offset` of 1, the table must be there already.
  write,
  set_updates,
  push,  ///< Dense: floats. Sparse: keys, and then their rows.
  stage,
  commit,
  restore,
  clear,
  release,  ///< One of `offset` workers no longer needs the tables to last. `round` names their links.
  refused,  ///< To the replica alone, in place of a change that was refused. `offset` is the verdict.
};

constexpr bool changes_table(Op op) { return op >= Op::declare; }

/// Set in the id of a client whose tables outlast its links, and in no context.
inline constexpr std::uint64_t lasting_bit = std::uint64_t{1} << 61U;
constexpr bool is_lasting(std::uint64_t client) { return (client & lasting_bit) != 0; }

/// One order. A manifest is a message of several, and is followed by the payloads that are not empty.
struct Header {
  /// Who gave the order: the same for a retry, and when it is passed on to the replica. Unless it is
  /// lasting, the shard fills in the link's context.
  std::uint64_t client = 0;
  std::uint64_t sequence = 0;
  std::int32_t worker = 0;

  std::uint32_t table = 0;
  Op op{};
  std::uint8_t array = 0;
  std::uint16_t is_private = 0;
  /// Transfer::may_be_on_device, on which both ends must agree.
  std::uint16_t payload_on_device = 0;
  std::uint16_t result_on_device = 0;
  std::uint32_t payload_bytes = 0;
  std::uint32_t result_bytes = 0;
  std::uint64_t offset = 0;
  std::uint64_t round = 0;
  Update update;
};
static_assert(std::is_trivially_copyable_v<Header> && sizeof(Header) == 80, "it has no padding");

enum class Verdict : std::uint64_t { done, invalid, out_of_memory, failed };

/// The envelope of the one message that answers an order. That holds its result, or why it was refused.
struct Answer {
  std::uint64_t sequence = 0;
  Verdict verdict = Verdict::done;
  std::uint64_t number = 0;
};
static_assert(sizeof(Answer) == sizeof(Envelope));

/// Bytes, and the registered memory that holds them if any does.
struct Parcel {
  [[nodiscard]] const Registration* registration(const Connection& connection) const {
    return memory == nullptr ? nullptr : memory->registrations[connection.carrier].get();
  }

  std::span<std::byte> bytes;
  const Allocation* memory = nullptr;
};

/// Where a result starts in the piece that holds its payload.
constexpr std::size_t room_after(std::size_t payload_bytes) { return (payload_bytes + 63) / 64 * 64; }

/// The whole elements in some bytes, which are aligned for them.
template <class T, class Byte>
std::span<T> elements_of(std::span<Byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

}  // namespace gradwire::ps
