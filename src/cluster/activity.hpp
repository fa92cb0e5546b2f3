#pragma once

#include <cstdint>
#include <string>

#include "cluster/fault.hpp"

namespace gradwire {

/// How far this rank is in one communicator's calls, which run one after another.
struct Activity {
  /// What an unfinished call waits for.
  enum class Awaited : std::uint8_t {
    peers,
    own_gpu,  ///< The work that was queued before the call.
    nccl_joining,
    nccl_running,
  };

  std::uint64_t started = 0;
  std::uint64_t finished = 0;
  /// Rises whenever a call gets any further.
  std::uint64_t steps = 0;
  /// Equal on two ranks exactly if they made the same call.
  std::string last_call;
  Awaited awaited = Awaited::peers;
  /// No thread waits for the call.
  bool is_unattended = false;
};

/// A communicator, as the cluster layer sees it. Both functions are called from any thread.
class Participant {
 public:
  virtual ~Participant() = default;

  [[nodiscard]] virtual Activity activity() const = 0;

  /// A link is ready, a server is retired, the workers have left, or the job has failed.
  virtual void wake() = 0;
};

/// This rank's end of a communicator's messages to one peer, or from it.
class MessageEnd : public Participant {
 public:
  /// The peer will make no more calls, and `fault` says why. Called at most once.
  virtual void note_departure(const Fault& fault) = 0;
};

}  // namespace gradwire
