#pragma once

// Which samples a validation fraction takes. Pure functions, the same on every platform.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <gradwire/splits.hpp>

namespace gradwire {

/// Throws unless it can be used. `call` starts the message.
void check_validation(std::string_view call, const Validation& validation);

/// For consecutive groups of these sizes, whether each sample is held out. A group gives its share to within
/// one sample, and never all that it has. Throws if no group has two.
std::vector<bool> hold_out(std::span<const std::int64_t> groups, double fraction, std::uint64_t seed);

}  // namespace gradwire
