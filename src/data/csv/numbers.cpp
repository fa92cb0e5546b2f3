#include "data/csv/numbers.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <utility>

namespace gradwire::csv {
namespace {

constexpr std::size_t max_number_bytes = 400;
constexpr std::string_view no_break_space = "\u00a0";
constexpr std::string_view narrow_space = "\u202f";

constexpr char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

bool take(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

bool take_space(std::string_view& text) {
  return take(text, " ") || take(text, no_break_space) || take(text, narrow_space);
}

bool take_minus(std::string_view& text) { return take(text, "-") || take(text, "\u2212"); }

Unit take_unit(std::string_view& text) {
  constexpr std::array<std::pair<std::string_view, Unit>, 6> signs{{{"%", Unit::percent},
                                                                    {"$", Unit::dollar},
                                                                    {"€", Unit::euro},
                                                                    {"£", Unit::pound},
                                                                    {"¥", Unit::yen},
                                                                    {"₹", Unit::rupee}}};
  for (const auto& [sign, unit] : signs) {
    if (take(text, sign)) return unit;
  }
  return Unit::none;
}

std::optional<double> to_double(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value + 0.0;  // makes -0 into 0
}

/// Takes a number apart, and spells it again for `from_chars`.
class Respelling {
 public:
  Respelling(std::string_view text, char decimal) : rest_(text), decimal_(decimal) {}

  std::optional<Number> parse() {
    read_sign_and_unit();
    if (!read_digits() || !read_exponent_or_unit() || !rest_.empty()) return std::nullopt;
    if (number_.unit == Unit::percent) write("e-2");
    const std::optional<double> value = to_double({plain_.data(), size_});
    if (!value) return std::nullopt;
    number_.value = *value;
    return number_;
  }

 private:
  void write(std::string_view text) { size_ += text.copy(&plain_[size_], text.size()); }

  void read_sign_and_unit() {
    // Accountants write a debt in brackets.
    bool is_negative = rest_.ends_with(')') && take(rest_, "(");
    if (is_negative) rest_.remove_suffix(1);
    // Ledgers put the minus last. Without decimals, as in 2-, it may as well be a grade.
    if (!is_negative && rest_.ends_with('-') && rest_.find_first_of(".,") < rest_.size() - 2) {
      is_negative = true;
      rest_.remove_suffix(1);
    }
    is_negative = is_negative || (!take(rest_, "+") && take_minus(rest_));
    if (!rest_.empty() && !is_digit(rest_[0])) number_.unit = take_unit(rest_);
    if (number_.unit != Unit::none) {
      take_space(rest_);
      is_negative = is_negative || take_minus(rest_);
    }
    if (is_negative) write("-");
  }

  /// Takes all groups of three digits that follow `separator`, and returns how many.
  int read_groups(std::string_view separator) {
    int groups = 0;
    for (std::string_view ahead = rest_; take(ahead, separator); rest_ = ahead, ++groups) {
      const std::string_view group = take_digits(ahead);
      if (group.size() != 3) break;
      write(group);
    }
    return groups;
  }

  /// After one to three digits.
  void read_thousands() {
    const char mark = rest_[0];
    if (mark != '.' && mark != ',') {
      for (const std::string_view separator : {{" "}, {"'"}, {"’"}, no_break_space, narrow_space}) {
        if (read_groups(separator) > 0) return;
      }
      return;
    }
    const auto has_digit_at = [&](std::size_t place) {
      return place < rest_.size() && is_digit(rest_[place]);
    };
    if (!has_digit_at(1) || !has_digit_at(2) || !has_digit_at(3) || has_digit_at(4)) return;
    const char next = rest_.size() > 4 ? rest_[4] : ' ';
    if (next == 'e' || next == 'E') return;
    if (next == '.' || next == ',' || decimal_ == other_mark(mark)) {
      read_groups({&mark, 1});
      number_.mark = other_mark(mark);
    } else {
      number_.is_ambiguous = decimal_ == 0;
    }
  }

  bool read_digits() {
    const std::string_view whole = take_digits(rest_);
    write(whole);
    number_.has_leading_zero = whole.size() > 1 && whole[0] == '0';
    if (!whole.empty() && whole.size() <= 3 && whole[0] != '0' && !rest_.empty()) read_thousands();
    if (!rest_.starts_with('.') && !rest_.starts_with(',')) return !whole.empty();
    if (number_.mark == other_mark(rest_[0])) return false;
    number_.mark = rest_[0];
    rest_.remove_prefix(1);
    const std::string_view decimals = take_digits(rest_);
    write(".");
    write(decimals);
    return !whole.empty() || !decimals.empty();
  }

  bool read_exponent_or_unit() {
    if (rest_.empty() || number_.unit != Unit::none) return true;
    if (rest_[0] == 'e' || rest_[0] == 'E') {
      write(std::exchange(rest_, {}));
      return true;
    }
    take_space(rest_);
    number_.unit = take_unit(rest_);
    return number_.unit != Unit::none;
  }

  std::string_view rest_;
  char decimal_;
  Number number_;
  std::array<char, max_number_bytes + 8> plain_;
  std::size_t size_ = 0;
};

/// The two digits after `separator`, unless they exceed `most`.
std::optional<int> take_pair(std::string_view& text, std::string_view separator, int most) {
  std::string_view ahead = text;
  if (!take(ahead, separator) || ahead.size() < 2 || !is_digit(ahead[0]) || !is_digit(ahead[1])) return {};
  const int value = (ahead[0] - '0') * 10 + (ahead[1] - '0');
  if (value > most) return {};
  text = ahead.substr(2);
  return value;
}

/// Seconds after midnight in UTC, of such as "T12:30", " 12:30:59.5" or "T12:30:59+02:00".
std::optional<double> parse_time(std::string_view text) {
  const std::optional<int> hour = take_pair(text, text[0] == 'T' ? "T" : " ", 23);
  const std::optional<int> minute = take_pair(text, ":", 59);
  if (!hour || !minute) return {};
  double seconds = *hour * 3600 + *minute * 60 + take_pair(text, ":", 60).value_or(0);
  if (const char* point = text.data(); take(text, ".")) {
    seconds += to_double({point, 1 + take_digits(text).size()}).value_or(0);
  }
  const bool is_west = text.starts_with('-');
  if (const std::optional<int> hours = take_pair(text, is_west ? "-" : "+", 23)) {
    const int minutes = *hours * 60 + take_pair(text, text.starts_with(':') ? ":" : "", 59).value_or(0);
    seconds += is_west ? minutes * 60 : -minutes * 60;
  }
  if (!text.empty() && text != "Z" && text != " UTC") return {};
  return seconds;
}

std::optional<Number> parse_date(std::string_view text) {
  namespace chrono = std::chrono;
  const std::optional<int> century = take_pair(text, "", 99);
  const std::optional<int> year = take_pair(text, "", 99);
  const std::optional<int> month = take_pair(text, "-", 12);
  const std::optional<int> day = take_pair(text, "-", 31);
  if (!century || !year || !month || !day) return {};
  const chrono::year_month_day date = chrono::year{*century * 100 + *year} / *month / *day;
  const std::optional<double> time = text.empty() ? 0.0 : parse_time(text);
  if (!date.ok() || !time) return {};
  const chrono::sys_seconds midnight = chrono::sys_days{date};
  return Number{.value = static_cast<double>(midnight.time_since_epoch().count()) + *time,
                .unit = Unit::date};
}

bool is_date_in_digits(std::string_view text) {
  text = text.substr(0, text.find(' '));
  const auto digits = std::ranges::count_if(text, is_digit);
  return digits >= 4 && digits + 2 == std::ssize(text) &&
         std::ranges::any_of(std::string_view("/.-"),
                             [&](char mark) { return std::ranges::count(text, mark) == 2; });
}

/// Such as "17 Mar 2024", "March 17th, 2024 9:30", "17-Mar-24" and "17. März 2024". It goes by the shape, so
/// that it needs no language's months.
bool is_date_with_name(std::string_view text) {
  constexpr std::string_view separators = " ,./-";
  std::array<std::string_view, 3> parts;
  const bool has_hyphens = std::ranges::count(text, '-') == 2;
  for (std::string_view& part : parts) {
    text.remove_prefix(std::min(text.find_first_not_of(separators), text.size()));
    part = text.substr(0, text.find_first_of(separators));
    text.remove_prefix(part.size());
    if (part.empty()) return false;
  }
  if (!text.empty() && text.find(':') == std::string_view::npos) return false;
  auto& [day, month, year] = parts;
  if (!is_digit(day[0])) {
    std::swap(day, month);
  } else if (day.size() == 4 && is_digit(day.back())) {
    std::swap(day, year);
  }
  const bool is_year =
      year.size() == 4 ? year.starts_with("19") || year.starts_with("20") : year.size() == 2 && has_hyphens;
  const std::size_t day_digits = take_digits(day).size();
  return is_year && std::ranges::all_of(year, is_digit) && day_digits >= 1 && day_digits <= 2 &&
         day.size() <= 2 && month.size() >= 3 && std::ranges::none_of(month, is_digit);
}

}  // namespace

double parse_long_number(std::string_view text, char decimal) {
  constexpr double other = std::numeric_limits<double>::quiet_NaN();
  const bool is_long = text.size() > 15 && text.size() <= max_number_bytes;
  return is_long && decimal == '.' && is_digit(text.back()) ? to_double(text).value_or(other) : other;
}

std::optional<Number> parse_number(std::string_view text, char decimal) {
  if (text.empty() || text.size() > max_number_bytes || (text[0] >= 'A' && text[0] <= 'z')) return {};
  if (text.size() >= 10 && text[4] == '-' && text[7] == '-') return parse_date(text);
  if (const double value = parse_long_number(text, decimal); !std::isnan(value)) return Number{value};
  return Respelling(text, decimal).parse();
}

bool is_local_date(std::string_view text) { return is_date_in_digits(text) || is_date_with_name(text); }

bool resembles_number(std::string_view text) {
  constexpr std::size_t longest_sign = 4;
  constexpr std::size_t longest_unit = 12;
  if (is_local_date(text)) return true;
  const auto is_letter = [](char letter) { return letter >= 'A' && letter <= 'z'; };
  const std::string_view sign(text.begin(), std::ranges::find_if(text, is_digit));
  if (sign.size() == text.size() || sign.size() > longest_sign) return false;
  // Letters that are joined to the digits make a code, such as A12 or id-7.
  if (std::ranges::any_of(sign, is_letter) && !sign.ends_with(' ') && !sign.ends_with('$')) return false;
  std::string_view unit =
      text.substr(std::min(text.find_first_not_of("0123456789.,' ", sign.size()), text.size()));
  if (unit.ends_with("m2") || unit.ends_with("m3")) unit.remove_suffix(1);
  return unit.size() <= longest_unit && unit.find_first_of("0123456789 ") == std::string_view::npos;
}

}  // namespace gradwire::csv
