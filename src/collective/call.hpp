#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <gradwire/communicator.hpp>

#include "base/gpu.hpp"
#include "transport/transport.hpp"

namespace gradwire {

struct Allocation;

/// Up to this size a call on the host ignores registration: a copy is quicker than the round trip that tells
/// when a peer has read the original.
inline constexpr std::size_t always_copied_bytes = 1024;

enum class Collective : std::uint8_t {
  barrier,
  allreduce,
  reduce_scatter,
  allgather,
  broadcast,
  allocate,
  duplicate,
  split,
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
  Device::Kind memory = Device::Kind::cpu;
};
static_assert(sizeof(Signature) == sizeof(Envelope));

/// One collective on its way through a Driver. It stays where it is until it has ended.
struct Call {
  enum class Outcome : std::uint8_t { succeeded, job_failed, closed };

  void end(Outcome how) {
    outcome = how;
    ended.store(true, std::memory_order_release);
  }

  [[nodiscard]] bool is_on_gpu() const { return signature.memory != Device::Kind::cpu; }

  Signature signature;
  std::span<std::byte> bytes;
  /// The registered memory that holds `bytes`, if any does.
  std::shared_ptr<const Allocation> allocation;
  /// On a GPU, it marks the end of the caller's work that comes before the call, and later of NCCL's.
  std::unique_ptr<GpuEvent> mark;

  std::atomic<bool> ended{false};
  Outcome outcome{};
  Call* next = nullptr;
};

}  // namespace gradwire
