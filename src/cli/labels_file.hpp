#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace gradwire::cli {

/// The lines of a UTF-8 file that are not blank, without the spaces around them. Throws IoError unless there
/// is one for each class.
std::vector<std::string> read_labels(const std::filesystem::path& file, std::size_t classes);

}  // namespace gradwire::cli
