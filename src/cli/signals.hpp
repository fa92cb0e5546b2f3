#pragma once

#include <gradwire/trainer.hpp>

namespace gradwire::cli {

/// Ends the process as that signal would. Files are written atomically, so this is safe at any moment.
[[noreturn]] void die_of(int number);

/// From now on SIGTERM and SIGINT end the process, unless a `StopOnSignal` lives.
void catch_stop_signals();

/// For a server. A scheduler signals the whole job, and the workers cannot save without their servers.
void ignore_stop_signals();

/// While it lives, SIGTERM and SIGINT ask the trainer to save and stop. SIGTERM waits for that, and SIGINT
/// ends the process within a second all the same: someone is at the keyboard, and a peer may never answer.
class StopOnSignal {
 public:
  explicit StopOnSignal(Trainer& trainer);
  /// Later signals no longer end the process, which has only its report left to print.
  ~StopOnSignal();
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;
};

/// The exit status of a run that was stopped, here or on another rank: that of a process killed by the
/// signal, so that no scheduler takes the run for finished.
int stopped_status();

}  // namespace gradwire::cli
