#pragma once

// What the flags of both programs accept.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <concepts>
#include <limits>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/words.hpp"

namespace gradwire::cli {

inline CLI::Validator one_of(const std::vector<std::string>& names) {
  const auto check = [names](const std::string& value) -> std::string {
    if (std::ranges::count(names, value) > 0) return {};
    return fmt::format("'{}' is not available; this gradwire has: {}", value, fmt::join(names, ", "));
  };
  return {check, fmt::format("{{{}}}", fmt::join(names, "|"))};
}

/// For `transform`. CLI11's own conversion would take 010 for 8, and wrap a negative or oversized value
/// around. `range` ends the message.
template <class Number>
CLI::Validator decimal(Number least, Number most, const std::string& range) {
  const auto check = [=](std::string& text) -> std::string {
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc{} || end != text.data() + text.size() || !(value >= least && value <= most))
      return fmt::format("'{}' is not a {}number{}", text, std::integral<Number> ? "whole " : "", range);
    text = fmt::to_string(value);
    return {};
  };
  return {check, ""};
}

template <class Number>
CLI::Validator at_least(Number least) {
  return decimal(least, std::numeric_limits<Number>::max(), fmt::format(" of at least {}", least));
}

template <class Number>
CLI::Validator between(Number least, Number most) {
  return decimal(least, most, fmt::format(" from {} to {}", least, most));
}

/// For a number whose range is checked later.
inline CLI::Validator any_int() {
  return decimal(std::numeric_limits<int>::min(), std::numeric_limits<int>::max(), "");
}

inline CLI::Validator path() {
  return {[](const std::string& text) { return text.empty() ? "the path is empty" : ""; }, ""};
}

/// Makes an option take a size such as 64M.
inline CLI::Option* as_bytes(CLI::Option* option, std::uint64_t most) {
  return option->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(std::uint64_t{0}, most).description(""))  // a negative one wraps
      ->type_name("BYTES[K|M|G]");
}

/// A flag that takes one of `words_for<Enum>`. `to` is an Enum, or an optional one.
template <class Enum, class Target>
CLI::Option* add_choice(CLI::App& parser, const std::string& flag, Target& to, const std::string& help) {
  const std::vector<std::string> words(words_for<Enum>.begin(), words_for<Enum>.end());
  const auto store = [&to, words](const std::string& word) {
    to = static_cast<Enum>(std::ranges::find(words, word) - words.begin());
  };
  CLI::Option* option = parser.add_option_function<std::string>(flag, store, help)->check(one_of(words));
  if constexpr (std::same_as<Target, Enum>) option->default_str(word_for(to));
  return option;
}

}  // namespace gradwire::cli
