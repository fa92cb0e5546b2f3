#pragma once

#include <sys/types.h>

#include <span>
#include <string>

#include "launch/launch.hpp"

namespace gradwire::launch {

/// How one worker ended.
struct Ending {
  /// What the launcher had done to the worker by then.
  enum class Pressure { none, signalled, killed };

  int local_rank = 0;
  int rank = 0;
  pid_t pid = 0;
  int wait_status = 0;
  Pressure pressure = Pressure::none;
  /// The end of its standard error.
  std::string last_output;
};

/// Finds the first cause among `endings`, which are in the order in which they happened. `interruption` is
/// the signal by which the job was told to stop, or 0.
Verdict judge(std::span<const Ending> endings, int interruption);

}  // namespace gradwire::launch
