#pragma once

// Pieces of messages and notes.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace gradwire {

/// A user's text, cut short, and with whatever a terminal would act on escaped.
std::string printable(std::string_view text);

/// The same in quotes.
std::string in_quotes(std::string_view text);

/// The first few in quotes, and how many more there are.
std::string listed(std::span<const std::string> words, std::size_t most = 5);

}  // namespace gradwire
