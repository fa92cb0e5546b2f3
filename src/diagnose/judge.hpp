#pragma once

// From facts to findings. Nothing here touches the host or the network.

#include <vector>

#include "diagnose/report.hpp"

namespace gradwire::diagnose {

/// What is wrong with the hosts themselves. Hosts that have the same trouble share a finding.
std::vector<Finding> judge_hosts(const std::vector<Host>& hosts);

/// Sets Measurement::expected_bytes_per_s of each link.
void mark_slow_links(std::vector<Measurement>& links);

/// Takes in a second test of the marked links, and leaves the mark on those that were slow both times.
void confirm_slow_links(std::vector<Measurement>& links, const std::vector<Measurement>& again);

/// The report's broken links and those marked as slow, in a few findings however many they are.
std::vector<Finding> judge_links(const Report& report);

}  // namespace gradwire::diagnose
