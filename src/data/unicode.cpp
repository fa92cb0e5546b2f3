#include "data/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

namespace gradwire {
namespace {

struct Letter {
  utf8proc_int32_t code = 0;
  /// Negative if it is not UTF-8.
  utf8proc_ssize_t bytes = 0;
};

Letter first_letter(std::string_view text) {
  if (static_cast<signed char>(text.front()) >= 0) return {text.front(), 1};
  Letter letter;
  letter.bytes = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                                  &letter.code);
  return letter;
}

/// Where the letter begins that has this byte.
std::size_t start_of_letter(std::string_view text, std::size_t byte) {
  while (byte > 0 && (static_cast<unsigned char>(text[byte]) & 0xc0U) == 0x80) --byte;
  return byte;
}

bool is_space(utf8proc_int32_t code) {
  constexpr int dos_end_of_file = 0x1a;
  constexpr int zero_width_space = 0x200b;
  constexpr int byte_order_code = 0xfeff;
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r') || code == dos_end_of_file;
  return code == zero_width_space || code == byte_order_code ||
         utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
}

std::string mapped(std::string_view text, unsigned options) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
                   static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (size == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
  if (size < 0) return std::string(text);
  return {reinterpret_cast<const char*>(result), static_cast<std::size_t>(size)};
}

constexpr utf8proc_int32_t basic_plane_size = 0x10000;

/// Those that composing neither replaces, nor moves, nor joins to the letter before (annex 15's quick check).
std::bitset<basic_plane_size> find_settled_letters() {
  std::bitset<basic_plane_size> settled;
  for (utf8proc_int32_t code = 0; code < basic_plane_size; ++code) {
    const utf8proc_category_t category = utf8proc_category(code);
    const bool is_mark = category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC;
    const bool is_hangul_jamo = code >= 0x1100 && code < 0x1200;
    std::array<utf8proc_uint8_t, 4> bytes{};
    const std::string_view letter(reinterpret_cast<const char*>(bytes.data()),
                                  utf8proc_encode_char(code, bytes.data()));
    settled[code] = !is_mark && !is_hangul_jamo && composed(letter) == letter;
  }
  return settled;
}

/// Eight bytes at once. A zero borrows, which sets its high bit.
std::uint64_t marks_unless_plain(const char* bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return (word | (word - 0x0101010101010101)) & 0x8080808080808080;
}

}  // namespace

bool is_plain(std::string_view text) {
  std::uint64_t marks = 0;
  for (; text.size() >= 8; text.remove_prefix(8)) marks |= marks_unless_plain(text.data());
  return marks == 0 &&
         std::ranges::all_of(text, [](char byte) { return static_cast<signed char>(byte) > 0; });
}

std::size_t sound_bytes_of(std::string_view text) {
  std::size_t at = 0;
  while (at < text.size()) {
    if (text.size() - at >= 8) {
      const std::uint64_t marks = marks_unless_plain(text.data() + at);
      at += std::countr_zero(marks) / 8;
      if (marks == 0) continue;
    }
    const Letter letter = first_letter(text.substr(at));
    if (letter.bytes < 0 || letter.code == 0) break;
    at += letter.bytes;
  }
  return at;
}

bool is_beyond_latin(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0xcc; });
}

bool may_need_composing(std::string_view text) {
  if (!is_beyond_latin(text)) return false;
  static const std::bitset<basic_plane_size> settled = find_settled_letters();
  while (!text.empty()) {
    const Letter letter = first_letter(text);
    if (letter.bytes < 0 || letter.code >= basic_plane_size || !settled[letter.code]) return true;
    text.remove_prefix(letter.bytes);
  }
  return false;
}

std::string composed(std::string_view text) { return mapped(text, 0); }

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string folded(std::string_view text) {
  return is_plain(text) ? in_lower_case(text)
                        : mapped(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty()) {
    const Letter letter = first_letter(text);
    if (!is_space(letter.code)) break;
    text.remove_prefix(letter.bytes);
  }
  while (!text.empty()) {
    const std::size_t last = start_of_letter(text, text.size() - 1);
    const Letter letter = first_letter(text.substr(last));
    if (!is_space(letter.code) || last + letter.bytes != text.size()) break;
    text = text.substr(0, last);
  }
  return text;
}

}  // namespace gradwire
