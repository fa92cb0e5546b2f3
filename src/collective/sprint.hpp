#pragma once

#include <cstddef>
#include <span>

#include "collective/links.hpp"
#include "collective/reducer.hpp"
#include "collective/workspace.hpp"

namespace gradwire {

/// Runs a schedule of one block, a round at a time. That is all a small allreduce needs, and setting up a
/// Pipeline would take longer than the message takes to reach another core.
class Sprint {
 public:
  Sprint(Links& links, int rank, int size);
  Sprint(const Sprint&) = delete;
  Sprint& operator=(const Sprint&) = delete;

  /// Partial results must fit in `values`.
  void begin(const RankSchedule& schedule, const Signature& signature, std::span<std::byte> values,
             const Arithmetic& arithmetic);

  /// Returns whether anything happened.
  bool progress();
  void watch(WaitSet& reasons);
  [[nodiscard]] bool finished() const { return rounds_.empty(); }

 private:
  bool post(const Round& round);
  bool land(const Round& round);

  Links& links_;
  int rank_;
  const RankSchedule* linked_ = nullptr;

  /// Those that are left.
  std::span<const Round> rounds_;
  std::span<std::byte> values_;

  // Of the first of them. A link is null if the round has no such leg.
  bool is_posted_ = false;
  Link* out_ = nullptr;
  Link* in_ = nullptr;
  Transfer send_;
  Transfer receive_;
  Reducer reduction_;
  Workspace scratch_;
};

}  // namespace gradwire
