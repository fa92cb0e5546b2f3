#pragma once

// Checks and flags that `train` and `predict` share.

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <concepts>
#include <limits>
#include <string>
#include <vector>

#include <gradwire/context.hpp>

#include "cli/command.hpp"

namespace gradwire::cli {

inline CLI::Validator one_of(const std::vector<std::string>& names) {
  const auto check = [names](const std::string& value) -> std::string {
    if (std::ranges::count(names, value) > 0) return {};
    return fmt::format("'{}' is not available; this gradwire has: {}", value, fmt::join(names, ", "));
  };
  return {check, fmt::format("{{{}}}", fmt::join(names, "|"))};
}

/// CLI11's own conversion would take 010 for 8, and wrap a negative or oversized value around.
template <class Number>
CLI::Validator at_least(Number least) {
  const auto check = [least](std::string& text) -> std::string {
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    const bool in_range = value >= least && value <= std::numeric_limits<Number>::max();
    if (error != std::errc{} || end != text.data() + text.size() || !in_range) {
      return fmt::format("'{}' is not a {}number of at least {}", text, std::integral<Number> ? "whole " : "",
                         least);
    }
    text = fmt::to_string(value);
    return {};
  };
  return {check, ""};
}

inline const CLI::Validator& path() {
  static const CLI::Validator check{
      [](const std::string& text) { return text.empty() ? "the path is empty" : ""; }, ""};
  return check;
}

/// Where and how a worker computes. `Arguments` has a field for each.
template <class Arguments>
void add_machine_flags(CLI::App& parser, Arguments& to) {
  parser.add_option("--threads", to.threads, "For each worker [the host's cores, shared fairly]")
      ->transform(at_least(0));
  parser.add_option("--device", to.device, "Where to compute: auto, cpu, cuda or cuda:N")
      ->capture_default_str();
  parser.add_flag_callback(
      "--tf32", [&to] { to.tf32 = true; }, "Let a GPU's products and convolutions use TF32");
  const auto store = [&to](const std::string& name) {
    to.precision = name == "bf16" ? Precision::bf16 : Precision::fp32;
  };
  parser.add_option_function<std::string>("--precision", store, "What products and convolutions multiply")
      ->default_str("fp32")
      ->check(one_of({"fp32", "bf16"}));
}

}  // namespace gradwire::cli
