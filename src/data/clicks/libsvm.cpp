#include <algorithm>
#include <charconv>
#include <vector>

#include "data/clicks/fields.hpp"
#include "data/clicks/formats.hpp"
#include "data/phrases.hpp"

namespace gradwire::clicks {
namespace {

/// One long row widens all rows of its batch. This many places take 1.5 GiB.
constexpr std::int64_t max_places = std::int64_t{1} << 27U;

/// The features of all rows, one row after the other.
struct Features {
  std::vector<std::int64_t> keys;
  std::vector<float> values;
};

/// Hashed ids come both signed and unsigned, and either way the key has their 64 bits.
std::int64_t key_of_tidy(std::string_view name) {
  const bool negative = name.starts_with('-');
  const std::string_view digits = name.substr(negative || name.starts_with('+') ? 1 : 0);
  std::uint64_t index = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), index);
  // A script that holds indices as floats writes 7 as 7.0.
  const std::string_view rest = digits.substr(end - digits.data());
  const bool whole =
      rest.empty() || (rest.starts_with(".0") && rest.find_first_not_of('0', 1) == std::string_view::npos);
  if (end == digits.data() || !whole) return hashed_key(0, name);
  if (error != std::errc{} || (negative && index > std::uint64_t{1} << 63U)) {
    fail("the index {} does not fit in 64 bits", in_quotes(name));
  }
  const auto key = static_cast<std::int64_t>(negative ? 0 - index : index);
  if (key == no_key) fail("the index {} is reserved: its bits mark an empty place", name);
  return key;
}

std::int64_t key_of(std::string_view name) {
  if (const auto index = small_count(name)) return *index;
  return is_tidy(name) ? key_of_tidy(name) : key_of_tidy(tidied(name));
}

/// Returns how many features it has added.
std::int64_t parse_row(std::string_view text, Features& features) {
  text = text.substr(0, text.find('#'));
  take_word(text);  // the label
  std::int64_t count = 0;
  for (std::string_view word = take_word(text); !word.empty(); word = take_word(text)) {
    const std::size_t colon = word.find(':');
    if (colon == 0 || colon == std::string_view::npos)
      fail("{} is not of the form index:value", in_quotes(word));
    const std::string_view name = word.substr(0, colon);
    if (name == "qid") continue;
    const std::optional<double> value = parse_number(word.substr(colon + 1));
    if (!value) fail("the value in {} is not a finite float32 number", in_quotes(word));
    if (++count > max_features) fail("the line has more than the limit of {} features", max_features);
    features.keys.push_back(key_of(name));
    features.values.push_back(static_cast<float>(*value));
  }
  return count;
}

template <class T>
Tensor padded(const std::vector<T>& elements, std::span<const std::int64_t> lengths, std::int64_t width,
              T padding) {
  Tensor rows = Tensor::empty({std::ssize(lengths), width}, dtype_of<T>, Device::cpu());
  const T* from = elements.data();
  T* to = rows.values<T>().data();
  for (const std::int64_t length : lengths) {
    to = std::fill_n(std::copy_n(from, length, to), width - length, padding);
    from += length;
  }
  return rows;
}

}  // namespace

Batch parse_libsvm(std::span<const Line> lines) {
  Features features;
  std::vector<std::int64_t> lengths;
  lengths.reserve(lines.size());
  std::int64_t width = 1;
  for (const Line& line : lines) {
    line.place.blaming([&] {
      lengths.push_back(parse_row(line.text, features));
      width = std::max(width, lengths.back());
      if (width * std::ssize(lines) > max_places) {
        fail(
            "{} rows as long as this one, of {} features, exceed the limit of {} places. Use a smaller batch",
            lines.size(), width, max_places);
      }
    });
  }
  return {{"keys", padded(features.keys, lengths, width, no_key)},
          {"values", padded(features.values, lengths, width, 0.0F)}};
}

}  // namespace gradwire::clicks
