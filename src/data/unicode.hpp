#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace gradwire {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

inline bool starts_as_utf16(std::string_view text) {
  return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
}

/// Whether all bytes are ASCII, and none is zero.
bool is_plain(std::string_view text);

/// How many of the first bytes are UTF-8 without a zero.
std::size_t sound_bytes_of(std::string_view text);

/// Whether it has a letter from U+0300 on. `composed` changes no other text (Unicode's annex 15).
bool is_beyond_latin(std::string_view text);

/// False only if `composed` would change nothing, which is far quicker to tell than to try.
bool may_need_composing(std::string_view text);

/// In Unicode's form NFC. Text that is not UTF-8 stays as it is.
std::string composed(std::string_view text);

/// Only A to Z change, whatever the locale is.
std::string in_lower_case(std::string_view text);

/// Without case, or the difference between a letter and its wide or decomposed form.
std::string folded(std::string_view text);

/// Without spaces of any kind at its ends.
std::string_view trimmed(std::string_view text);

/// A quick test, after which most fields need no `trimmed`.
inline bool may_need_trimming(std::string_view text) {
  return !text.empty() &&
         (static_cast<signed char>(text.front()) <= ' ' || static_cast<signed char>(text.back()) <= ' ');
}

}  // namespace gradwire
