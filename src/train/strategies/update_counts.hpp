#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace gradwire::train {

/// How often each parameter has been updated, which is less than the steps if it was unused or frozen.
class UpdateCounts {
 public:
  explicit UpdateCounts(std::size_t parameters) : counts_(parameters) {}

  [[nodiscard]] std::span<std::int64_t> values() { return counts_; }

  void add(const std::vector<bool>& used) {
    for (std::size_t index = 0; index < counts_.size(); ++index) counts_[index] += used[index] ? 1 : 0;
  }

  /// Visits the ranges of used parameters that have had as many updates, each of which takes one kernel.
  template <class Visitor>
  void for_each_run(const std::vector<bool>& used, Visitor visit) const {
    for (std::size_t first = 0, end = 1; first < counts_.size(); first = end++) {
      if (!used[first]) continue;
      while (end < counts_.size() && used[end] && counts_[end] == counts_[first]) ++end;
      visit(first, end);
    }
  }

 private:
  std::vector<std::int64_t> counts_;
};

}  // namespace gradwire::train
