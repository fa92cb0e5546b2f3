#pragma once

// What the roster says about the transports between a job's ranks. All ranks come to the same answers.

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/roster.hpp"

namespace gradwire {

/// Throws Error, naming two ranks that have no transport in common.
void check_that_all_pairs_connect(const Roster& roster);

/// One sentence for each transport that the job would have used, had it worked on every rank.
std::vector<std::string> explain_omissions(const Roster& roster);

/// The first choices of the job's pairs. The names live in the roster.
std::set<std::string_view> planned_transports(const Roster& roster);

}  // namespace gradwire
