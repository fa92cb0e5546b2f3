#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>

#include "base/intrusive_queue.hpp"
#include "cluster/session.hpp"
#include "collective/engine.hpp"

namespace gradwire {

/// Collectives on host memory: it queues calls, and finds a thread to drive the engine through them.
///
/// A thread that waits has nothing better to do, so it drives, and spins for a moment before it sleeps. Only
/// while nobody waits does a background thread take over. That one shares its core with the program's own
/// work, so it spins only for an RDMA adapter, and briefly.
class HostBackend final : public Backend, private Participant, private Engine::Peers {
 public:
  HostBackend(std::shared_ptr<Session> session, std::uint64_t context);
  HostBackend(const HostBackend&) = delete;
  HostBackend& operator=(const HostBackend&) = delete;
  ~HostBackend() override;

  void start(Call& call) override;
  void wait(Call& call) override;
  void run(Call& call) override;
  void close() override;
  [[nodiscard]] TrafficStats stats() const override;

 private:
  enum class Role : std::uint8_t { waiter, background };

  [[nodiscard]] Activity activity() const override;
  void wake() override;
  std::optional<Connection> take_connection(int peer) override;
  void report_broken_link(int peer, const std::string& reason) override;
  void report_mismatch(int peer, const Signature& own, const Signature& theirs) override;

  void enqueue(Call& call, bool in_background);
  void drive_until_ended(const Call& call) noexcept;
  void drive_in_background() noexcept;
  void check_for_interrupt() noexcept;
  void sleep(const Doorbell& doorbell, WaitSet& reasons) noexcept;
  bool advance(Role role, WaitSet* reasons_if_idle) noexcept;
  bool advance_engine();
  bool end_all(Call::Outcome outcome);

  std::shared_ptr<Session> session_;
  std::uint64_t context_;
  Duration busy_spin_;
  Doorbell waiter_doorbell_;
  Doorbell background_doorbell_;
  std::atomic<bool> has_waiter_{false};
  std::atomic<bool> closed_{false};
  std::once_flag close_once_;
  WaitSet waiter_reasons_;
  /// It outlasts a call, or a loop of quick calls would never be interrupted.
  Instant next_interrupt_check_{};

  // Locks are taken in this order: the engine's, the session's, the queue's.
  std::mutex engine_mutex_;
  Engine engine_;
  bool engine_has_call_ = false;

  mutable std::mutex queue_mutex_;
  IntrusiveQueue<Call> queue_;  // a call stays at the front while it runs
  std::uint64_t started_ = 0;
  std::uint64_t finished_ = 0;
  Signature last_started_;
  std::thread background_;
};

}  // namespace gradwire
