#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/mapping.hpp"
#include "collective/call.hpp"
#include "collective/method.hpp"
#include "collective/pass.hpp"
#include "collective/reduce.hpp"

namespace gradwire {

/// The passes of a call, which run in turn. The second may be null.
using Plan = std::array<const Pass*, 2>;

/// Lays a call's schedule over its buffers. Schedules are kept, so only the first call of a kind allocates.
///
/// No call may succeed before every rank's signature has reached it. Where the payload does not see to that,
/// the plan has a barrier.
class Planner {
 public:
  explicit Planner(Topology topology);

  /// The schedule of a call that a Sprint can run, or null.
  [[nodiscard]] const RankSchedule* sprint_for(const Call& call, const Arithmetic& arithmetic) const;

  // Each plan is valid until the next.

  Plan plan(const Call& call, const Arithmetic& arithmetic);

  /// The messages of a pairwise call without their payload.
  Plan rehearse(const Call& call);

  /// A sum of bytes over the links that a barrier has too.
  Plan exchange(std::span<std::byte> bytes);

  [[nodiscard]] const Topology& topology() const { return topology_; }

 private:
  const RankSchedule& schedule_for(Collective collective, Method method, int root);
  void lay_out(const Call& call, Method method, std::size_t element_bytes);
  BlockLayout in_blocks(const CallBuffer& operand, std::size_t element_bytes,
                        std::vector<std::size_t>& starts) const;

  Topology topology_;
  std::unordered_map<std::uint32_t, RankSchedule> schedules_;
  Method barrier_method_;
  Pass barrier_;
  Pass main_;
  std::vector<std::size_t> source_starts_;
  std::vector<std::size_t> target_starts_;
  /// All ranks' buffers of a call that takes one step.
  Mapping inbox_;
};

}  // namespace gradwire
