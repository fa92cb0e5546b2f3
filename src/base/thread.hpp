#pragma once

#include <chrono>
#include <csignal>
#include <functional>
#include <thread>

#include <gradwire/export.hpp>

namespace gradwire {

/// While it lives, the calling thread takes no signals. A thread that starts meanwhile never does.
class GRADWIRE_API SignalsBlocked {
 public:
  SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  sigset_t before_{};
};

/// Starts a thread that takes no signals: those belong to the host program. `name` has at most 15 letters.
GRADWIRE_API std::thread start_thread(const char* name, std::function<void()> body);

/// From now on the calling thread takes an idle core at once, but waits its turn on a busy one.
void stop_preempting_others();
void resume_preempting_others();

/// A waiter with nothing to do spins, then offers its core to others between polls, and then sleeps. Waking
/// up costs tens of microseconds, which is small only beside a wait of a millisecond.
inline constexpr std::chrono::microseconds busy_spin{20};
inline constexpr std::chrono::microseconds polite_spin{1000};

/// One turn of a spin loop.
inline void relax_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace gradwire
