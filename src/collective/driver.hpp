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

/// A communicator's order of calls: it queues them, and drives the engine or the GPU's back end through them.
class Driver final : private Participant, private Pump::Load {
 public:
  Driver(std::shared_ptr<Session> session, std::uint64_t context, Group group);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() override;

  /// Once, before the first call on that GPU's memory.
  GpuBackend& serve(Gpu& gpu);

  /// Carries the call on in the background.
  void start(Call& call);

  /// Blocks until a started call has ended, and throws its error.
  void wait(Call& call);

  /// Does what start() and wait() do, without a hand-over to another thread. If no other call is under
  /// way, it takes no lock unless it has to sleep.
  void run(Call& call);

  /// Ends all calls, now and from now on, without waiting for a peer. Safe from any thread.
  void close();

  [[nodiscard]] const Group& group() const { return group_; }
  [[nodiscard]] TrafficStats stats() const;

  /// As Communicator::transport has it.
  [[nodiscard]] std::string way_to(Device device) const;

 private:
  [[nodiscard]] Activity activity() const override;
  void wake() override;
  bool advance(WaitSet* reasons_if_idle) override;
  [[nodiscard]] bool is_busy() const override;

  bool take_engine(const Call& call);
  bool run_unaided(Call& call) noexcept;
  void enqueue(Call& call, bool in_background);
  bool advance_calls();
  bool begin_next();
  [[nodiscard]] bool runs_on_gpu() const { return newest_ != nullptr && newest_->is_on_gpu(); }
  bool end_all(Call::Outcome outcome);

  std::shared_ptr<Session> session_;
  std::uint64_t context_;
  Group group_;
  std::atomic<bool> closed_{false};
  std::once_flag close_once_;

  // Locks are taken in this order: the pump's, which guards the engine, the session's, the queue's.
  SessionLinks links_;
  std::unique_ptr<GpuBackend>
      gpu_;  // set under both locks, and gone only after the links that use its buffers
  Engine engine_;
  /// The calls from the front of the queue up to this one have begun.
  Call* newest_ = nullptr;

  mutable std::mutex queue_mutex_;
  IntrusiveQueue<Call> queue_;  // a call stays there while it runs
  std::atomic<bool> has_queue_{false};
  Tally tally_;

  /// With an empty queue, the pump wants the engine only to cancel it, and then keeps it.
  std::atomic<bool> engine_is_taken_{false};
  bool is_cancelled_ = false;
  Spinner spinner_;
  Pump pump_;
};

}  // namespace gradwire
