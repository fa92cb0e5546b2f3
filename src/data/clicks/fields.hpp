#pragma once

// The fields that both formats have: numbers, labels and hashed text. Errors are InvalidArgument, to which
// the caller adds the file and the line.

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/random.hpp"
#include "data/unicode.hpp"

namespace gradwire::clicks {

/// `EmbeddingBag::no_key`, which lies in a higher layer.
inline constexpr std::int64_t no_key = -1;

/// Of one line, numeric columns included.
inline constexpr std::int64_t max_features = 65'536;

constexpr bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }

/// Takes the next run of letters that are not blank off the front of `text`. Empty if there is none.
inline std::string_view take_word(std::string_view& text) {
  std::size_t begin = 0;
  while (begin < text.size() && is_blank(text[begin])) ++begin;
  std::size_t end = begin;
  while (end < text.size() && !is_blank(text[end])) ++end;
  const std::string_view word(text.data() + begin, end - begin);
  text.remove_prefix(end);
  return word;
}

/// The most common number, read fast: one to nine digits and nothing else.
inline std::optional<std::uint32_t> small_count(std::string_view text) {
  if (text.empty() || text.size() > 9) return std::nullopt;
  std::uint32_t count = 0;
  for (const char letter : text) {
    const auto digit = static_cast<std::uint32_t>(letter - '0');
    if (digit > 9) return std::nullopt;
    count = count * 10 + digit;
  }
  return count;
}

/// Nothing unless all of `text` is a decimal number that is finite in float32.
std::optional<double> parse_number(std::string_view text);

/// Without the quotes and spaces around it, and with its accents composed, so that its key does not depend on
/// the program that saved it.
std::string tidied(std::string_view text);

/// A quick test that `tidied` would change nothing.
inline bool is_tidy(std::string_view text) {
  return !may_need_trimming(text) && !text.starts_with('"') && is_plain(text);
}

/// -1, 0 or 1.
int parse_label(std::string_view text);

/// Never `no_key`. Tables are trained on these keys, so it must not change: docs/data.md has it in Python.
inline std::int64_t hashed_key(std::uint64_t column, std::string_view text) {
  static_assert(std::endian::native == std::endian::little);
  std::uint64_t hash = random_word(column, text.size());
  std::uint64_t word = 0;
  for (; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    hash = random_word(hash, word);
  }
  if (!text.empty()) {
    word = 0;
    std::memcpy(&word, text.data(), text.size());
    hash = random_word(hash, word);
  }
  const auto key = static_cast<std::int64_t>(hash);
  return key == no_key ? no_key - 1 : key;
}

}  // namespace gradwire::clicks
