#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "cluster/session.hpp"
#include "cluster/spinner.hpp"

namespace gradwire {

/// Finds a thread for polled work.
///
/// A thread that waits has nothing better to do, so it works, and spins for a moment before it sleeps. Only
/// while nobody waits does a background thread take over. That one shares its core with the program's own
/// work, so it spins only for an RDMA adapter, and briefly.
class GRADWIRE_API Pump {
 public:
  class Load {
   public:
    /// Does what can be done now, and returns whether that was anything. If not, it adds its reasons to wake.
    /// One thread at a time calls it, under `Pump::mutex`. An exception fails the job.
    virtual bool advance(WaitSet* reasons_if_idle) = 0;

    /// Whether anything is left to do. Safe from any thread.
    [[nodiscard]] virtual bool is_busy() const = 0;

   protected:
    ~Load() = default;
  };

  Pump(Session& session, Load& load);
  Pump(const Pump&) = delete;
  Pump& operator=(const Pump&) = delete;
  ~Pump() { stop(); }

  /// Works on the calling thread until the load has set `ended`. A thread that has spun already can
  /// begin with a later manner.
  void work_until(const std::atomic<bool>& ended, Spinner::Manner first = Spinner::Manner::spin) noexcept;

  /// Makes sure that the background thread exists. Not after `stop`, nor beside it.
  void start_background();
  void wake_background() const noexcept { background_doorbell_.ring(); }
  /// For work that was added before the call, if another thread waits and so has the job of doing it.
  void wake_waiter() const noexcept {
    if (has_waiter_) waiter_doorbell_.ring();
  }

  /// Something has happened that no reason of the load's covers. Safe from any thread.
  void wake() const noexcept;

  /// The background thread has a GPU to keep busy, so it no longer waits its turn on a core.
  void hurry() { hurried_ = true; }

  /// Advances the load once more, and ends the background thread.
  void stop();

  [[nodiscard]] std::mutex& mutex() { return mutex_; }

 private:
  enum class Turn : bool { waiter, background };

  void work_in_background() noexcept;
  bool advance(Turn turn, WaitSet* reasons_if_idle) noexcept;
  void sleep(const Doorbell& doorbell, WaitSet& reasons) noexcept;

  Session& session_;
  Load& load_;
  Spinner spinner_;  // the waiter's
  Doorbell waiter_doorbell_;
  Doorbell background_doorbell_;
  std::atomic<bool> has_waiter_{false};
  std::atomic<bool> stopped_{false};
  std::atomic<bool> hurried_{false};
  WaitSet waiter_reasons_;
  std::mutex mutex_;
  std::thread background_;
};

}  // namespace gradwire
