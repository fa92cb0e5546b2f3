#include "cli/signals.hpp"

#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <thread>

namespace gradwire::cli {
namespace {

constexpr int signal_status_base = 128;
constexpr suseconds_t interrupt_patience_us = 600'000;

std::atomic<bool> training_has_begun = false;
std::atomic<Trainer*> current_trainer = nullptr;
std::atomic<int> running_handlers = 0;
std::atomic<bool> interrupted = false;

void on_stop_signal(int number) {
  if (!training_has_begun) die_of(number);
  const int saved_errno = errno;
  if (number == SIGINT && !interrupted.exchange(true)) {
    const itimerval deadline{.it_value = {.tv_usec = interrupt_patience_us}};
    setitimer(ITIMER_REAL, &deadline, nullptr);
  }
  ++running_handlers;
  if (Trainer* trainer = current_trainer) trainer->request_stop();
  --running_handlers;
  errno = saved_errno;
}

void handle(int number, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

}  // namespace

void die_of(int number) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  std::signal(number, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(number);
  _exit(signal_status_base + number);  // a container's first process is immune to its own signals
}

void catch_stop_signals() {
  handle(SIGTERM, on_stop_signal);
  handle(SIGINT, on_stop_signal);
  handle(SIGALRM, [](int) { die_of(SIGINT); });
}

void ignore_stop_signals() {
  handle(SIGTERM, SIG_IGN);
  handle(SIGINT, SIG_IGN);
}

StopOnSignal::StopOnSignal(Trainer& trainer) {
  current_trainer = &trainer;
  training_has_begun = true;
}

StopOnSignal::~StopOnSignal() {
  current_trainer = nullptr;
  while (running_handlers > 0) std::this_thread::yield();  // one on another thread may still hold the trainer
}

int stopped_status() { return signal_status_base + (interrupted ? SIGINT : SIGTERM); }

}  // namespace gradwire::cli
