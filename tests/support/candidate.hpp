#pragma once

// Variables point the suites that hold for every transport at one:
//   GW_TEST_TRANSPORT  its name, or a module's path
//   GW_TEST_HCAS       values of GRADWIRE_HCA, with spaces between them, which the ranks take in turn

#include <iterator>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "base/settings.hpp"

namespace gradwire::testing {

inline std::vector<std::string> candidate_transports() {
  if (const auto named = environment("GW_TEST_TRANSPORT")) return {*named};
  return {"shm", "tcp"};
}

inline std::optional<std::string> candidate_hca(int rank) {
  std::istringstream words(environment("GW_TEST_HCAS").value_or(""));
  const std::vector<std::string> hcas(std::istream_iterator<std::string>(words), {});
  if (hcas.empty()) return std::nullopt;
  return hcas[static_cast<std::size_t>(rank) % hcas.size()];
}

}  // namespace gradwire::testing
