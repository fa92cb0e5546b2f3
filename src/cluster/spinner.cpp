#include "cluster/spinner.hpp"

#include <fmt/core.h>

#include <thread>

namespace gradwire {

Spinner::Spinner(Session& session)
    : session_(session),
      first_manner_(session.roster().is_crowded(session.config().identity.rank) ? Manner::yield
                                                                                : Manner::spin) {}

void Spinner::pause_by_the_clock() noexcept {
  if (manner_ == Manner::yield) std::this_thread::yield();
  const Instant now = Clock::now();
  if (idle_since_ == Instant{}) idle_since_ = now;
  if (now - idle_since_ >= busy_spin)
    manner_ = now - idle_since_ < polite_spin ? Manner::yield : Manner::sleep;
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
