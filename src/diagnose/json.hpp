#pragma once

#include <string>
#include <vector>

#include "diagnose/report.hpp"

namespace gradwire::diagnose {

/// For another rank of the same build. The readers throw if the bytes are anything else.
std::string pack(const Host& host);
std::string pack(const std::vector<Measurement>& links);
Host unpack_host(const std::string& bytes);
std::vector<Measurement> unpack_links(const std::string& bytes);

/// The document that docs/doctor.md describes, on one line.
std::string report_as_json(const Report& report);

}  // namespace gradwire::diagnose
