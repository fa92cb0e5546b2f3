#pragma once

#include <gradwire/communicator.hpp>

#include "cluster/roster.hpp"

namespace gradwire {

/// What the project's own tools may know of a communicator.
struct GRADWIRE_API Backstage {
  static const Roster& roster(const Communicator& world);
};

}  // namespace gradwire
