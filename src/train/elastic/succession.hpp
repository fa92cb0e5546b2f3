#pragma once

// Whose state a job goes on from when it has regrouped.

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>

namespace gradwire::train {

/// How far a rank has come. A collective may end well on some ranks only, so survivors can differ by one.
/// The default is a newcomer's.
struct Standing {
  std::int64_t steps = -1;
  std::int64_t epochs = 0;
  /// Calls of the Trainer that have returned.
  std::int64_t calls = 0;

  [[nodiscard]] bool has_state() const { return steps >= 0; }
  auto operator<=>(const Standing&) const = default;
};

/// The lowest of the ranks that are furthest on. Nothing if only newcomers are left.
inline std::optional<int> choose_source(std::span<const Standing> ranks) {
  const auto furthest = std::ranges::max_element(ranks);
  if (furthest == ranks.end() || !furthest->has_state()) return std::nullopt;
  return static_cast<int>(furthest - ranks.begin());
}

/// Where the ranks were in their program.
struct Reunion {
  std::int64_t most_calls = 0;
  bool were_in_one_call = true;
};

inline Reunion reunion_of(std::span<const Standing> ranks) {
  const std::int64_t most = std::ranges::max(ranks, {}, &Standing::calls).calls;
  return {most, std::ranges::none_of(
                    ranks, [&](const Standing& rank) { return rank.has_state() && rank.calls < most; })};
}

}  // namespace gradwire::train
