#pragma once

#include <filesystem>

#include <gradwire/export.hpp>

namespace gradwire::train {

/// Whether this process replaces one that was lost, and the rest of its job has finished the run in this
/// folder. Then nobody is left to meet. False if the folder cannot be read.
GRADWIRE_API bool has_come_too_late(const std::filesystem::path& run);

}  // namespace gradwire::train
