#pragma once

#include <filesystem>

#include <gradwire/splits.hpp>

namespace gradwire {

/// `kind_of_data` for a caller that wants text: CSV files are text, and pictures count only where there is
/// nothing else.
GRADWIRE_API DataKind kind_preferring_text(const std::filesystem::path& path);

}  // namespace gradwire
