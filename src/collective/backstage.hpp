#pragma once

#include <cstdint>
#include <memory>

#include <gradwire/communicator.hpp>

#include "cluster/roster.hpp"

namespace gradwire {

class Allocator;
class Session;

/// What the project's own layers and tools may know of a communicator.
struct GRADWIRE_API Backstage {
  /// What stands behind a Work; see collective/work.hpp.
  using Pending = Work::State;

  static const Roster& roster(const Communicator& world);
  static const std::shared_ptr<Session>& session(const Communicator& world);
  static const std::shared_ptr<Allocator>& allocator(const Communicator& world);

  /// A name for a new set of links, the same on all ranks. All ranks call it together.
  static std::uint64_t new_context(Communicator& world);

  static Work work_for(std::shared_ptr<Pending> pending) { return Work(std::move(pending)); }
};

}  // namespace gradwire
