#include "data/clicks/fields.hpp"

#include <charconv>
#include <cmath>

#include "base/fail.hpp"
#include "data/phrases.hpp"
#include "data/unicode.hpp"

namespace gradwire::clicks {

std::optional<double> parse_number(std::string_view text) {
  if (const auto count = small_count(text)) return *count;
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  constexpr double rounds_to_infinity = 0x1.ffffffp127;
  if (error == std::errc{} && end == text.data() + text.size() && std::abs(number) < rounds_to_infinity)
    return number;
  return std::nullopt;
}

std::string tidied(std::string_view text) {
  text = trimmed(text);
  const bool quoted = text.size() > 1 && text.starts_with('"') && text.ends_with('"');
  if (quoted) text = trimmed(text.substr(1, text.size() - 2));
  std::string tidy;
  for (std::size_t index = 0; index < text.size(); ++index) {
    tidy += text[index];
    if (quoted && text.substr(index).starts_with(R"("")")) ++index;
  }
  return may_need_composing(tidy) ? composed(tidy) : tidy;
}

int parse_label(std::string_view text) {
  std::optional<double> label = parse_number(text);
  if (!label) label = parse_number(tidied(text));
  if (label && (*label == 1 || *label == 0 || *label == -1)) return static_cast<int>(*label);
  const char* advice = "";
  if (text.find_first_of(",;|") != std::string_view::npos) {
    advice = ". Fields must be separated by tabs, or in libsvm by spaces";
  } else if (text.starts_with('"') && !text.ends_with('"')) {
    advice = ". A whole line must not be in quotes";
  } else if (!label && !text.empty()) {
    advice = ". If this line is a heading, start it with '# '";
  }
  fail("the label is {}, and must be 1 or 0, or +1 or -1{}", in_quotes(text), advice);
}

}  // namespace gradwire::clicks
