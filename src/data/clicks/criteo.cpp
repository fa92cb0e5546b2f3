#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "data/byte_positions.hpp"
#include "data/clicks/fields.hpp"
#include "data/clicks/formats.hpp"
#include "data/phrases.hpp"
#include "data/unicode.hpp"

namespace gradwire::clicks {
namespace {

/// A line's tab-separated fields, each of them `tidied`.
class Fields {
 public:
  void split(std::string_view text) {
    find_tabs(text);
    if (is_plain(text) && text.find(' ') == std::string_view::npos &&
        text.find('"') == std::string_view::npos)
      return;
    tidy_line_.clear();
    for (std::int64_t index = 0; index < size(); ++index) {
      if (index > 0) tidy_line_ += '\t';
      const std::string_view field = (*this)[index];
      if (is_tidy(field)) {
        tidy_line_ += field;
      } else {
        tidy_line_ += tidied(field);
      }
    }
    find_tabs(tidy_line_);
  }

  [[nodiscard]] std::int64_t size() const { return std::ssize(starts_) - 1; }
  std::string_view operator[](std::int64_t index) const {
    return {text_.data() + starts_[index], starts_[index + 1] - starts_[index] - 1};
  }

 private:
  void find_tabs(std::string_view text) {
    text_ = text;
    starts_.assign(1, 0);
    for_each_position(text, '\t', [&](std::size_t tab) { starts_.push_back(tab + 1); });
    starts_.push_back(text.size() + 1);
  }

  std::string_view text_;
  std::string tidy_line_;
  std::vector<std::uint32_t> starts_;
};

float squashed(double value) { return static_cast<float>(std::copysign(std::log1p(std::abs(value)), value)); }

/// Most values are small counts, and a logarithm would cost more than all else that is done for them.
using SquashedCounts = std::array<float, 4096>;

const SquashedCounts& squashed_counts() {
  static const SquashedCounts table = [] {
    SquashedCounts counts{};
    for (std::size_t count = 0; count < counts.size(); ++count)
      counts[count] = squashed(static_cast<double>(count));
    return counts;
  }();
  return table;
}

float parse_numeric(const Fields& fields, std::int64_t index, const SquashedCounts& counts) {
  if (const auto count = small_count(fields[index]); count && *count < counts.size()) return counts[*count];
  const std::string_view text = fields[index];
  if (text.empty()) return 0;
  const std::optional<double> value = parse_number(text);
  if (!value) {
    fail("field {} is {}, and must be a finite float32 number, or empty if it is missing", index + 1,
         in_quotes(text));
  }
  return squashed(*value);
}

}  // namespace

Batch parse_criteo(std::span<const Line> lines, Columns columns) {
  const Tensor x = Tensor::empty({std::ssize(lines), columns.numeric}, DType::float32, Device::cpu());
  const Tensor keys = Tensor::empty({std::ssize(lines), columns.categorical}, DType::int64, Device::cpu());
  float* number = x.values().data();
  std::int64_t* key = keys.values<std::int64_t>().data();
  const SquashedCounts& counts = squashed_counts();
  const std::int64_t first_categorical = 1 + columns.numeric;
  Fields fields;
  for (const Line& line : lines) {
    line.place.blaming([&] {
      fields.split(line.text);
      if (fields.size() != first_categorical + columns.categorical) {
        fail("the line has {} tab-separated fields, and must have {}: a label, {} numeric and {} categorical",
             fields.size(), first_categorical + columns.categorical, columns.numeric, columns.categorical);
      }
      // The reader took the line's first word for the label, and that may be less than the field, or lie
      // beyond it.
      parse_label(fields[0]);
      for (std::int64_t index = 1; index < first_categorical; ++index)
        *number++ = parse_numeric(fields, index, counts);
      for (std::int64_t column = 0; column < columns.categorical; ++column) {
        *key++ = hashed_key(column, fields[first_categorical + column]);
      }
    });
  }
  return {{"x", x}, {"keys", keys}};
}

}  // namespace gradwire::clicks
