#pragma once

#include <utility>
#include <vector>

#include "diagnose/mesh.hpp"
#include "diagnose/report.hpp"

namespace gradwire::diagnose {

/// Rounds of pairs from 0 to `count` - 1, the lower first. Every pair comes once, and nobody twice in a
/// round.
std::vector<std::vector<std::pair<int, int>>> round_robin(int count);

/// Measures both directions between the first ranks of every two hosts, on each transport that joins them,
/// and between the first two ranks of each host, on those that stay there. Slow links come marked. All
/// ranks call it together, and get the same.
std::vector<Measurement> survey(Team& team, Mesh& mesh, const std::vector<Host>& hosts);

}  // namespace gradwire::diagnose
