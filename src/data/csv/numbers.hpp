#pragma once

// Numbers as people and spreadsheets write them.

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

namespace gradwire::csv {

enum class Unit : std::uint8_t { none, date, percent, dollar, euro, pound, yen, rupee };

struct Number {
  double value = 0;
  /// The decimal mark that the spelling implies, or zero. That of "1,234,567" is the point.
  char mark = 0;
  /// As in "1,234", where `mark` might as well group thousands.
  bool is_ambiguous = false;
  bool has_leading_zero = false;
  Unit unit = Unit::none;
};

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Nothing unless all of `text` is a finite number, or an ISO 8601 date, which counts seconds since 1970. The
/// value is the nearest double, however it is spelt. `decimal`, unless zero, settles what is ambiguous.
std::optional<Number> parse_number(std::string_view text, char decimal);

/// Such as 3/4/2021, 03.04.21 or 3 Apr 2021, whose meaning depends on a country or a language.
bool is_local_date(std::string_view text);

/// Whether a word may have been meant as a number, as "12 kg", "<0.5", "USD 7" and "1,23,456" are.
bool resembles_number(std::string_view text);

/// The value of `parse_number` for a number as programs print it, with 17 digits and a point. Otherwise NaN.
double parse_long_number(std::string_view text, char decimal);

/// The value of `parse_number`, several times as fast, for a long number, or a few digits with no more than a
/// minus and the known decimal mark. NaN for all else.
inline double parse_plain_number(std::string_view text, char decimal) {
  constexpr double other = std::numeric_limits<double>::quiet_NaN();
  // Integers of up to 15 digits and these powers are exact, so their quotient is rounded once.
  static constexpr std::array powers{1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                     1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  if (text.empty()) return other;
  if (text.size() > powers.size()) return parse_long_number(text, decimal);
  const bool is_negative = text[0] == '-';
  const char* const first = text.data() + static_cast<int>(is_negative);
  const char* const end = text.data() + text.size();
  const char* at = first;
  std::int64_t digits = 0;
  const auto take_digits = [&] {
    const char* const from = at;
    for (; at != end && is_digit(*at); ++at) digits = digits * 10 + (*at - '0');
    return at - from;
  };
  const auto whole = take_digits();
  if (whole == 0 || (whole > 1 && *first == '0')) return other;
  const std::int64_t sign = 1 - 2 * static_cast<int>(is_negative);
  if (at == end) return static_cast<double>(sign * digits);
  if (decimal == 0 || *at++ != decimal) return other;
  const auto decimals = take_digits();
  return at == end ? static_cast<double>(sign * digits) / powers[decimals] : other;
}

}  // namespace gradwire::csv
