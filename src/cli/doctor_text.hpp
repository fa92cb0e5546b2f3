#pragma once

#include <string>

#include "diagnose/report.hpp"

namespace gradwire::cli {

/// Hosts, links and findings, for a person. Without `all`, many hosts and links are summed up.
std::string report_as_text(const diagnose::Report& report, bool all);

}  // namespace gradwire::cli
