#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <gradwire/communicator.hpp>

#include <gradwire/transport.hpp>
#include "base/algorithm.hpp"
#include "base/gpu.hpp"
#include "base/timeline.hpp"

namespace gradwire {

struct Allocation;
struct Group;

/// Up to this size a call on the host ignores registration: a copy is quicker than the round trip that tells
/// when a peer has read the original.
inline constexpr std::size_t always_copied_bytes = std::size_t{16} << 10;

enum class Collective : std::uint8_t {
  barrier,
  allreduce,
  reduce_scatter,
  allgather,
  reduce,
  broadcast,
  gather,
  scatter,
  alltoall,
  message,  ///< A send and its receive, as a call of two ranks. The root sends.
  allocate,
  duplicate,
  split,
  send,  ///< This and the next only name the ends of a message. The root is then the peer, as the job numbers
         ///< it.
  receive,
};

/// All that must be the same on every rank. It is the envelope of each message of the call.
struct Signature {
  /// As `cut`: only the two ranks that exchange a block know its size. Then `count` is zero, but in a
  /// message's envelope it is the count of that block.
  static constexpr std::uint32_t pairwise = 1;

  /// "allreduce #812", or "send #3 to rank 2"
  [[nodiscard]] std::string name() const;

  /// "allreduce #812 (sum of 10 float32)". Different calls read differently, but for pairwise counts.
  [[nodiscard]] std::string text() const;

  /// The call as the program made it, on the member `rank` of `group`. Only a message reads differently.
  [[nodiscard]] Signature as_made_by(int rank, const Group& group) const;

  bool operator==(const Signature&) const = default;

  std::uint64_t sequence = 0;
  std::uint64_t count = 0;
  /// Zero for equal blocks, `pairwise`, or a hash of the counts of uneven blocks.
  std::uint32_t cut = 0;
  std::uint16_t root = 0;
  Collective collective : 4;
  DType dtype : 4;
  ReduceOp op : 3;
  Algorithm algorithm : 3;
  Device::Kind memory : 2;
};
static_assert(sizeof(Signature) == sizeof(Envelope));

/// One of a call's buffers.
struct CallBuffer {
  std::span<std::byte> bytes;
  /// The elements in each rank's block, if those are uneven.
  std::span<const std::size_t> counts;
  /// The registered memory that holds `bytes`, if any does.
  std::shared_ptr<const Allocation> allocation;
};

/// One call on its way through a Lane. It stays where it is until it has ended.
struct Call {
  enum class Outcome : std::uint8_t { succeeded, job_failed, closed };

  void end(Outcome how) {
    outcome = how;
    ended.store(true, std::memory_order_release);
  }

  [[nodiscard]] bool is_on_gpu() const { return signature.memory != Device::Kind::cpu; }

  Signature signature{};
  /// What the call works on in place, or else its output.
  CallBuffer values;
  /// Of gather, scatter and alltoall. It is only read.
  CallBuffer input;
  /// On a GPU, it marks the end of the caller's work that comes before the call, and later of NCCL's.
  std::unique_ptr<GpuEvent> mark;
  /// Null unless the call is traced.
  std::unique_ptr<Passage> passage;

  std::atomic<bool> ended{false};
  Outcome outcome{};
  Call* next = nullptr;
};

}  // namespace gradwire
