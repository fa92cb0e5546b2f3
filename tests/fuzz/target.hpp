#pragma once

// A target hands some bytes to one parser. It returns, or throws a gradwire::Error; all else is a bug.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/error.hpp>

namespace gradwire::fuzz {

using Target = void (*)(std::string_view input);

/// Makes a target known by its name.
struct Named {
  Named(std::string_view name, Target target);
};

/// Ends the program with a list of the names, if this is none of them.
Target target_named(std::string_view name);

/// Aborts unless a parser's result has this property.
void expect(bool holds, const char* property);

/// Takes the first byte off, for a target to choose by. Zero if there is none.
std::uint8_t take_byte(std::string_view& input);

/// An input of several files or messages has a mark between them, which survives edits as a length would not.
std::vector<std::string_view> split(std::string_view input, std::string_view mark = "\n==\n");

/// Makes or replaces a file in the process's temporary folder.
std::filesystem::path file_with(std::string_view content, const std::filesystem::path& name);

}  // namespace gradwire::fuzz
