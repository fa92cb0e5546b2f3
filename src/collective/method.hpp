#pragma once

#include <cstddef>
#include <cstdint>

#include "collective/call.hpp"
#include "collective/topology.hpp"

namespace gradwire {

/// How a call is carried out. It is finer than what a user can ask for.
struct Method {
  enum class Shape : std::uint8_t {
    ring,  ///< A chain, where there is a root.
    halving,
    doubling,
    tree,
    star,
    direct,
    one_step,  ///< Each rank sends its whole buffer to all, and reduces what it gets.
  };

  bool operator==(const Method&) const = default;

  Shape shape;
  /// Each host works by itself first, and the shape is the way between hosts.
  bool has_two_levels = false;
};

/// One step serves calls whose buffers, over all ranks, are no larger.
inline constexpr std::size_t max_one_step_bytes = std::size_t{128} << 10;

/// The choice rests only on what all ranks have in common.
Method choose_method(const Signature& call, std::size_t bytes, const Topology& topology);

/// The method must be one that choose_method gives for such a call.
RankSchedule make_schedule(Collective collective, Method method, int root, const Topology& topology);

}  // namespace gradwire
