#include "data/phrases.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace gradwire {

std::string printable(std::string_view text) {
  std::size_t size = std::min<std::size_t>(text.size(), 60);
  while (size > 0 && size < text.size() && (static_cast<unsigned char>(text[size]) & 0xc0U) == 0x80) --size;
  const std::string escaped = fmt::format("{:?}", text.substr(0, size));
  std::string shown;
  for (const char letter : std::string_view(escaped).substr(1, escaped.size() - 2)) {
    if (letter == '"') shown.pop_back();  // its backslash, which only double quotes around it would need
    shown += letter;
  }
  return size < text.size() ? shown + "..." : shown;
}

std::string in_quotes(std::string_view text) { return fmt::format("'{}'", printable(text)); }

std::string listed(std::span<const std::string> words, std::size_t most) {
  std::string list;
  for (const std::string& word : words.first(std::min(most, words.size())))
    list += (list.empty() ? "" : ", ") + in_quotes(word);
  return words.size() > most ? fmt::format("{} and {} more", list, words.size() - most) : list;
}

}  // namespace gradwire
