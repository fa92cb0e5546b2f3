#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "base/intrusive_queue.hpp"
#include "cluster/pump.hpp"
#include "cluster/session.hpp"
#include "collective/engine.hpp"
#include "collective/gpu/backend.hpp"
#include "collective/session_links.hpp"
#include "collective/tally.hpp"

namespace gradwire {

/// One order of calls, on links of its own: a communicator's collectives, or its messages from one rank to
/// another. It queues them, and takes the engine or the GPU's back end through them. It is polled.
class Lane final : public MessageEnd {
 public:
  /// For messages, `group` is the sender and then the receiver.
  Lane(Session& session, Pump& pump, std::uint64_t context, Group group);

  // For any thread.

  [[nodiscard]] const Group& group() const { return group_; }
  /// "allreduce #812", or "receive #3 from rank 0"
  [[nodiscard]] std::string name_of(const Call& call) const;
  [[nodiscard]] TrafficStats traffic() const;
  /// Null until serve() has been called.
  [[nodiscard]] GpuBackend* gpu() const { return served_gpu_; }
  [[nodiscard]] bool has_queue() const { return has_queue_; }
  /// Stops NCCL's kernels ahead of end_all().
  void interrupt() const;

  /// Works in the pump until the call has ended.
  void await(const Call& call, Spinner::Manner first);

  [[nodiscard]] Activity activity() const override;
  void wake() override { pump_.wake(); }
  void note_departure(const Fault& fault) override;

  // For the thread that makes calls.

  /// The number of the last call.
  [[nodiscard]] std::uint64_t sequence() const { return sequence_; }
  std::uint64_t next_sequence() { return ++sequence_; }
  /// Why the peer of these messages will make no more calls, or null.
  [[nodiscard]] const Fault* departure() const { return has_departure_ ? &departure_ : nullptr; }
  /// Once, before the first call on that GPU's memory.
  GpuBackend& serve(Gpu& gpu);

  /// Before the call is queued or run.
  void trace(Call& call, Timeline& timeline) const;

  /// Returns whether the queue was empty.
  bool push(Call& call);

  /// Whether the caller may run this call by itself. Only the thread that makes calls fills the queue, so it
  /// stays empty meanwhile.
  bool take_engine(const Call& call) {
    return !has_queue_ && !call.is_on_gpu() && !engine_is_taken_.exchange(true, std::memory_order_acquire);
  }
  /// With the engine taken, and without a lock. If the call has succeeded, it returns true and gives the
  /// engine back. Sleeping and failing are left to the pump, by way of adopt().
  bool run_unaided(Call& call, Spinner& spinner, const std::atomic<bool>& closed) noexcept;

  // Under the pump's lock.

  /// Queues the call that run_unaided() has begun.
  void adopt(Call& call);
  /// Returns whether anything happened.
  bool advance();
  void watch(WaitSet& reasons);
  /// For good. Returns whether there were any calls.
  bool end_all(Call::Outcome outcome);

 private:
  bool begin_next();
  [[nodiscard]] bool runs_on_gpu() const { return newest_ != nullptr && newest_->is_on_gpu(); }

  Session& session_;
  Pump& pump_;
  std::uint64_t context_;
  Group group_;
  std::uint64_t sequence_ = 0;
  Fault departure_;
  std::atomic<bool> has_departure_{false};

  SessionLinks links_;
  std::unique_ptr<GpuBackend> gpu_;  // gone only after the links that use its buffers
  std::atomic<GpuBackend*> served_gpu_{nullptr};
  Engine engine_;
  /// The calls from the front of the queue up to this one have begun.
  Call* newest_ = nullptr;

  mutable std::mutex queue_mutex_;  // no other lock but a timeline's is taken under it
  IntrusiveQueue<Call> queue_;      // a call stays there while it runs
  std::atomic<bool> has_queue_{false};
  std::atomic<int> waiters_{0};
  Tally tally_;

  /// With an empty queue, the pump wants the engine only to cancel it, and then keeps it.
  std::atomic<bool> engine_is_taken_{false};
  bool is_cancelled_ = false;
};

}  // namespace gradwire
