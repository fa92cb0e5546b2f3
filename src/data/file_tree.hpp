#pragma once

// The files below a folder, and what their names say of them.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/storage.hpp"

namespace gradwire {

std::string in_lower_case(std::string name);

/// The files in a folder and all below it, as paths from there, sorted name by name. It follows links, but
/// not in a circle, and leaves out what is hidden and what file managers leave behind. They are strings
/// because a million `Path`s take half a gigabyte.
std::vector<std::string> files_below(const storage::Path& folder);

/// The first name of a path such as those.
constexpr std::string_view first_name(std::string_view path) { return path.substr(0, path.find('/')); }

enum class FileKind : std::uint8_t {
  /// JPEG or PNG.
  picture,
  /// In a format that we do not decode.
  foreign_picture,
  tokens,
  other,
};

/// By the name's ending, in any case.
FileKind kind_of_file(std::string_view name);

/// The sets that a folder may hold. Of those to evaluate on, the first is preferred.
enum class SetName : std::uint8_t { none, train, validation, test };

/// Of a word such as "train" or "Val".
SetName set_named(std::string_view word);

}  // namespace gradwire
