#include "cluster/spinner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <thread>

namespace gradwire {
namespace {

/// The clock as of its last tick, which is several times quicker to read.
Instant roughly_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Instant(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec));
}

}  // namespace

Spinner::Spinner(Session& session)
    : session_(session),
      first_manner_(session.roster().is_crowded(session.config().identity.rank) ? Manner::yield
                                                                                : Manner::spin) {}

void Spinner::restart(Manner first) noexcept {
  idle_since_ = {};
  manner_ = std::max(first, first_manner_);
  check_for_interrupt(roughly_now());
}

void Spinner::pause_by_the_clock() noexcept {
  if (manner_ == Manner::yield) std::this_thread::yield();
  const Instant now = Clock::now();
  if (idle_since_ == Instant{}) idle_since_ = now;
  if (now - idle_since_ >= busy_spin) manner_ = std::max(manner_, Manner::yield);
  if (now - idle_since_ >= polite_spin) manner_ = Manner::sleep;
  check_for_interrupt(now);
}

void Spinner::check_for_interrupt(Instant now) noexcept {
  if (now < next_interrupt_check_) return;
  next_interrupt_check_ = now + interrupt_interval;
  try {
    const auto& interrupted = session_.config().interrupted;
    if (interrupted && interrupted()) session_.abandon(Fault::Kind::cancelled, "interrupted");
  } catch (const std::exception& error) {
    session_.abandon(Fault::Kind::cancelled, fmt::format("interrupted: {}", error.what()));
  } catch (...) {
    session_.abandon(Fault::Kind::cancelled, "interrupted");
  }
}

}  // namespace gradwire
