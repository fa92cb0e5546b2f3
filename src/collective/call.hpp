#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <gradwire/communicator.hpp>

#include "transport/transport.hpp"

namespace gradwire {

struct Allocation;

/// Up to this size a call ignores registration: a copy is quicker than the round trip that tells when a peer
/// has read the original.
inline constexpr std::size_t always_copied_bytes = 1024;

enum class Collective : std::uint8_t {
  barrier,
  allreduce,
  reduce_scatter,
  allgather,
  broadcast,
  allocate,
  duplicate,
};

/// All that must be the same on every rank. It is the envelope of each message of the call.
struct Signature {
  /// "allreduce #812"
  [[nodiscard]] std::string name() const;

  /// "allreduce #812 (sum of 10 float32)". Different signatures read differently.
  [[nodiscard]] std::string text() const;

  std::uint64_t sequence = 0;
  std::uint64_t count = 0;
  std::int32_t root = 0;
  Collective collective = Collective::barrier;
  DType dtype = DType::uint8;
  ReduceOp op = ReduceOp::sum;
  std::uint8_t reserved = 0;
};
static_assert(sizeof(Signature) == sizeof(Envelope));

/// One collective on its way through a back end. It stays where it is until it has ended.
struct Call {
  enum class Outcome : std::uint8_t { pending, succeeded, job_failed, closed };

  [[nodiscard]] bool ended() const { return outcome.load(std::memory_order_acquire) != Outcome::pending; }

  Signature signature;
  std::span<std::byte> bytes;
  Stream stream;
  /// The registered memory that holds `bytes`, if any does.
  std::shared_ptr<const Allocation> allocation;

  std::atomic<Outcome> outcome{Outcome::pending};
  Call* next = nullptr;
};

/// Runs a communicator's calls on one kind of memory, in the order in which it gets them.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Carries the call on in the background.
  virtual void start(Call& call) = 0;

  /// Blocks until a started call has ended, and throws its error.
  virtual void wait(Call& call) = 0;

  /// Does what start() and wait() do, without a hand-over to another thread.
  virtual void run(Call& call) = 0;

  /// Ends all calls, now and from now on, without waiting for a peer. Safe from any thread.
  virtual void close() = 0;

  [[nodiscard]] virtual TrafficStats stats() const = 0;
};

}  // namespace gradwire
