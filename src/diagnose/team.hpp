#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <gradwire/communicator.hpp>

#include "cluster/job_config.hpp"
#include "cluster/roster.hpp"
#include "transport/catalogue.hpp"

namespace gradwire::diagnose {

/// The workers that measure together. They confer over TCP, whatever transport is under test.
class Team {
 public:
  /// Joins the job that the environment describes, and `options` where they are set.
  explicit Team(const ConnectOptions& options = {});

  [[nodiscard]] int rank() const { return config_.identity.rank; }
  [[nodiscard]] int size() const { return config_.identity.workers(); }
  [[nodiscard]] Communicator& world() { return world_; }
  [[nodiscard]] const Roster& roster() const;

  /// The settings as a job would have them, with the user's choice of transport.
  [[nodiscard]] const JobConfig& config() const { return config_; }

  /// What a job's rank would open its transports with.
  [[nodiscard]] TransportSetup setup() const;

  /// Every rank's bytes, of any length. All ranks call it together.
  std::vector<std::string> exchange(std::string_view own);

 private:
  JobConfig config_;
  Communicator world_;
};

}  // namespace gradwire::diagnose
