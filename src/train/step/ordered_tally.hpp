#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include <gradwire/communicator.hpp>

#include "train/step/tally.hpp"

namespace gradwire::train {

/// Keeps the tallies of numbered micro-batches apart, so that all ranks' can be added in the numbers' order.
class OrderedTally {
 public:
  void add(std::int64_t number, Tally tally) { own_.emplace_back(number, std::move(tally)); }

  /// The sum of all ranks' tallies, whose numbers are below `count`. `rough` is that sum in any order, and
  /// names the metrics. All ranks call it together.
  [[nodiscard]] Tally combine(Communicator& world, std::int64_t count, const Tally& rough) const;

 private:
  std::vector<std::pair<std::int64_t, Tally>> own_;
};

}  // namespace gradwire::train
