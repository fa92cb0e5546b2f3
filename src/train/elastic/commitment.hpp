#pragma once

#include <cstdint>
#include <vector>

#include <gradwire/communicator.hpp>

#include "train/strategies/tables.hpp"
#include "train/strategies/updater.hpp"

namespace gradwire::train {

/// The latest update that the ranks of an elastic job have decided on, whose gradients are whole on the
/// servers.
///
/// No rank commits before all hold it. So after a loss, either some survivor has it, and all commit it again,
/// which does nothing where it has been done. Or no server has applied any of it.
struct Commitment {
  /// Gives every rank that of `source`. The lists have the same sizes on all.
  void broadcast(Communicator& world, int source);

  Update update;
  std::uint64_t dense_round = 0;
  std::vector<Tables::Mark> tables;
  /// This rank has not seen it through, so its weights may be of two steps.
  bool is_open = false;
};

}  // namespace gradwire::train
