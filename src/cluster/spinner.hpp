#pragma once

#include <cstdint>

#include "base/thread.hpp"
#include "cluster/session.hpp"

namespace gradwire {

/// Paces a thread that polls while it waits: it spins, then offers its core between polls, and is then told
/// to sleep. It also asks now and then whether the program has been interrupted.
class GRADWIRE_API Spinner {
 public:
  enum class Manner : std::uint8_t { spin, yield, sleep };

  explicit Spinner(Session& session);

  /// At the start of a wait, and after a poll that got something done.
  void restart(Manner first = Manner::spin) noexcept;

  /// After a poll that got nothing done.
  void pause() noexcept {
    if (manner_ == Manner::spin && ++polls_ % polls_between_clocks != 0) return relax_processor();
    pause_by_the_clock();
  }

  [[nodiscard]] bool should_sleep() const { return manner_ == Manner::sleep; }
  [[nodiscard]] bool ever_spins() const { return first_manner_ == Manner::spin; }
  /// No sleep may last longer.
  [[nodiscard]] Instant next_interrupt_check() const { return next_interrupt_check_; }

 private:
  /// Reading the clock takes longer than a poll of shared memory.
  static constexpr std::uint32_t polls_between_clocks = 16;

  void pause_by_the_clock() noexcept;
  void check_for_interrupt(Instant now) noexcept;

  Session& session_;
  Manner first_manner_;
  Manner manner_ = first_manner_;
  Instant idle_since_{};
  std::uint32_t polls_ = 0;
  /// It outlasts a wait, or a loop of quick calls would never be interrupted.
  Instant next_interrupt_check_{};
};

}  // namespace gradwire
