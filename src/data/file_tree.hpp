#pragma once

// The files below a folder, and what their names say of them.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/storage.hpp"

namespace gradwire {

/// Throws IoError unless a file or folder is there.
void require_existing(const storage::Path& path);

/// The files in a folder and all below it, as paths from there, sorted name by name. It follows links, but
/// not in a circle, and leaves out what is hidden and what file managers and Hadoop leave behind. They are
/// strings because a million `Path`s take half a gigabyte. The file or folder `except` is left out too, by
/// whatever name it is reached.
std::vector<std::string> files_below(const storage::Path& folder, const storage::Path& except = {});

/// Throws IoError if a file is in both sets, under any names.
void require_apart(std::span<const std::string> training, std::span<const std::string> validation);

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

/// Without an ending such as ".gz", in any case. Of two files that this makes alike, one is a packed copy.
/// Formats that we cannot read count too: they give an error, where a part that is passed over gives none.
std::string_view unpacked_name(std::string_view name);

/// The sets that a folder may hold. Of those to evaluate on, the first is preferred.
enum class SetName : std::uint8_t { none, train, validation, test };

/// Of a word such as "train" or "Val".
SetName set_named(std::string_view word);

/// By a word of a path's first name, as in "train/1.txt", "wiki.valid.raw" or "web_test_003.bin".
SetName set_mentioned(std::string_view path);

/// Whether that is a set to evaluate on.
bool mentions_validation(std::string_view path);

}  // namespace gradwire
