#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "train/strategies/updater.hpp"

namespace gradwire::train {

/// The list of `Updater::collect_state`: for each parameter its count of updates, and then its part of each
/// array of `state_names`.
std::vector<NamedTensor> name_state(
    const Arenas& arenas, const Optimizer& optimizer,
    const std::function<Tensor(std::size_t parameter)>& count_of,
    const std::function<Tensor(std::size_t parameter, std::size_t array)>& part_of);

/// An optimizer that runs on this rank, with its state for the whole arena or for a shard of it.
class OptimizerState {
 public:
  OptimizerState(const Arenas& arenas, const Optimizer& optimizer, std::size_t elements);

  /// In the order of `state_names`.
  [[nodiscard]] std::span<const Tensor> arrays() const { return arrays_; }

  /// How often each parameter has been updated, which is less than the steps if it was unused or frozen.
  [[nodiscard]] std::span<std::int64_t> counts() { return counts_; }

  /// See `name_state`. It has views of the counts, and of `wholes`, which are laid out as the arenas are.
  std::vector<NamedTensor> named(std::span<const Tensor> wholes);

  /// Comes before the update's calls of `apply`.
  void count(const Update& update);

  /// Visits the ranges of used parameters that have had as many updates, each of which takes one kernel.
  template <class Visitor>
  void for_each_run(const std::vector<bool>& used, const Visitor& visit) const {
    for (std::size_t first = 0, end = 1; first < counts_.size(); first = end++) {
      if (!used[first]) continue;
      while (end < counts_.size() && used[end] && counts_[end] == counts_[first]) ++end;
      visit(first, end);
    }
  }

  /// Updates an extent of the run that begins with `parameter`. Its state starts at `place` in the arrays.
  void apply(const Update& update, std::size_t parameter, Extent extent, std::size_t place) const;

 private:
  const Arenas& arenas_;
  Optimizer optimizer_;
  std::vector<Tensor> arrays_;
  std::vector<std::int64_t> counts_;
};

}  // namespace gradwire::train
