#include "base/thread.hpp"

#include <pthread.h>
#include <sched.h>

#include <system_error>

#include "base/fail.hpp"

namespace gradwire {

SignalsBlocked::SignalsBlocked() {
  sigset_t all;
  sigfillset(&all);
  // A blocked fault would bypass the host's crash handler.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &before_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

std::thread start_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked inherited_by_the_thread;
  try {
    std::thread thread(std::move(body));
    pthread_setname_np(thread.native_handle(), name);
    return thread;
  } catch (const std::system_error& error) {
    fail<Error>("cannot start the thread {}: {}", name, error.what());
  }
}

void stop_preempting_others() {
  const sched_param no_priority{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &no_priority);
}

void resume_preempting_others() {
  const sched_param no_priority{};
  pthread_setschedparam(pthread_self(), SCHED_OTHER, &no_priority);
}

}  // namespace gradwire
