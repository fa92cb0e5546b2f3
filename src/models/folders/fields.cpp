#include "models/folders/fields.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.hpp"
#include "base/json_brackets.hpp"

namespace gradwire::folders {
namespace {

/// Copying and printing recurse, so a deeper file could overflow the stack.
constexpr int max_depth = 32;

void require_shallow(const Json& value, int depth = 0) {
  if (!value.is_structured()) return;
  if (depth == max_depth) fail("it is nested more than {} deep", max_depth);
  for (const Json& member : value) require_shallow(member, depth + 1);
}

template <class Number>
bool is_within(const Json& value, Limits<Number> limits) {
  if (!(std::integral<Number> ? value.is_number_integer() : value.is_number())) return false;
  const auto number = value.get<double>();
  return number >= static_cast<double>(limits.least) && number <= static_cast<double>(limits.most);
}

template <class Number>
constexpr std::string_view noun = std::integral<Number> ? "whole number" : "number";

template <class Number>
Number one(const Fields& fields, const std::string& key, Limits<Number> limits,
           std::optional<Number> fallback) {
  if (fallback && !fields.has(key)) return *fallback;
  if (!is_within(fields[key], limits))
    fields.refuse(key, fmt::format("must be a {} from {} to {}", noun<Number>, limits.least, limits.most));
  return fields[key].get<Number>();
}

template <class Number>
std::vector<Number> several(const Fields& fields, const std::string& key, Limits<Number> limits) {
  const Json& list = fields[key];
  const auto fits = [&](const Json& value) { return is_within(value, limits); };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), fits)) {
    fields.refuse(
        key, fmt::format("must be a list of {}s from {} to {}", noun<Number>, limits.least, limits.most));
  }
  return list.get<std::vector<Number>>();
}

}  // namespace

Json parse_object(const std::string& text) {
  require_few_brackets(text, "it");
  Json object;
  try {
    object = Json::parse(text);
  } catch (const Json::exception& error) {
    fail("it is not JSON: {:.200}", error.what());
  }
  if (!object.is_object()) fail("it is not a JSON object");
  require_shallow(object);
  return object;
}

Json shortest(float value) {
  const Json number = Json::parse(fmt::to_string(value), nullptr, /*allow_exceptions=*/false);
  return number.is_number() ? number.get<double>() : value;
}

const Json& Fields::operator[](const std::string& key) const {
  static const Json absent;
  const auto field = object_.find(key);
  return field == object_.end() ? absent : *field;
}

Fields Fields::object(const std::string& key) const {
  if (has(key) && !(*this)[key].is_object()) refuse(key, "must be an object");
  return Fields((*this)[key], prefix_ + key + '.');
}

std::vector<Fields> Fields::objects(const std::string& key, std::size_t most) const {
  const Json& list = (*this)[key];
  const auto is_object = [](const Json& value) { return value.is_object(); };
  if (!list.is_array() || list.size() > most || !std::all_of(list.begin(), list.end(), is_object))
    refuse(key, fmt::format("must be a list of at most {} objects", most));
  std::vector<Fields> members;
  members.reserve(list.size());
  for (const Json& member : list)
    members.emplace_back(member, fmt::format("{}{}[{}].", prefix_, key, members.size()));
  return members;
}

bool Fields::flag(const std::string& key) const {
  if (!(*this)[key].is_boolean()) refuse(key, "must be true or false");
  return (*this)[key].get<bool>();
}

std::string Fields::text(const std::string& key) const {
  if (!(*this)[key].is_string()) refuse(key, "must be a string");
  return (*this)[key].get<std::string>();
}

std::int64_t Fields::size(const std::string& key, Limits<std::int64_t> limits,
                          std::optional<std::int64_t> fallback) const {
  return one(*this, key, limits, fallback);
}

double Fields::number(const std::string& key, Limits<double> limits, std::optional<double> fallback) const {
  return one(*this, key, limits, fallback);
}

std::vector<std::int64_t> Fields::sizes(const std::string& key, Limits<std::int64_t> limits) const {
  return several(*this, key, limits);
}

std::vector<double> Fields::numbers(const std::string& key, Limits<double> limits) const {
  return several(*this, key, limits);
}

std::vector<std::string> Fields::texts(const std::string& key) const {
  const Json& list = (*this)[key];
  const auto is_text = [](const Json& value) { return value.is_string(); };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_text))
    refuse(key, "must be a list of strings");
  return list.get<std::vector<std::string>>();
}

std::string Fields::choice(const std::string& key, const std::vector<std::string>& choices) const {
  if (!has(key)) return choices.front();
  for (const std::string& candidate : choices) {
    if ((*this)[key] == candidate) return candidate;
  }
  refuse(key, fmt::format("gradwire has only {}", fmt::join(choices, ", ")));
}

void Fields::require(const std::string& key, const Json& only) const {
  if (!has(key) || (*this)[key] == only) return;
  refuse(key, only.is_null() ? "gradwire has no such setting" : "gradwire has only " + only.dump());
}

void Fields::refuse(const std::string& key, std::string_view why) const {
  fail("{}{} is {:.100}, and {}", prefix_, key, has(key) ? (*this)[key].dump() : "missing", why);
}

}  // namespace gradwire::folders
