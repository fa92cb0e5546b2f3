#pragma once

#include <map>
#include <string>

#include "launch/launch.hpp"
#include "launch/posix.hpp"

namespace gradwire::launch {

using Variables = std::map<std::string, std::string>;

/// Who this machine's workers are and where they meet. It holds the rendezvous port for as long as it lives.
class Plan {
 public:
  /// Throws InvalidArgument if the options do not describe a job.
  explicit Plan(const LaunchOptions& options);

  [[nodiscard]] int rank_of(int local_rank) const { return first_rank_ + local_rank; }
  [[nodiscard]] int world_size() const { return world_size_; }

  /// What a worker finds in its environment, beside the launcher's own variables.
  [[nodiscard]] Variables variables(int local_rank) const;

 private:
  int first_rank_ = 0;
  int world_size_ = 0;
  OwnedFd reserved_port_;
  Variables shared_;
};

}  // namespace gradwire::launch
