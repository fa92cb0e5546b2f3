#pragma once

// How the columns of a CSV file become tensors. A model keeps this, so that it reads later files alike.

#include <cstdint>
#include <string>
#include <vector>

namespace gradwire {

/// What was learned about one column from the training rows.
struct Column {
  /// How its values are read.
  enum class Kind : std::uint8_t {
    /// Standardised, as (value - mean) / deviation.
    number,
    /// Looked up in `categories`.
    text,
    /// Not read, and not needed in later files.
    ignored,
  };

  /// As in the header, without the spaces around it.
  std::string name;
  Kind kind = Kind::number;
  /// Of a number's values that are not missing.
  double mean = 0;
  double deviation = 1;
  /// Some training rows lack this number, so the model is also told where it is missing.
  bool has_gaps = false;
  /// A text's values, in the order of their bytes. The empty one stands for a missing value.
  std::vector<std::string> categories;

  bool operator==(const Column&) const = default;
};

/// A batch of these columns has the fields
///
/// - "x", float32 [rows, `numbers()`]: each number, or 0 where it is missing, and then for each that
///   `has_gaps` a 1 where it is missing and a 0 elsewhere;
/// - "categories", int64 [rows, text columns]: 1 + the place in `categories`, or 0 for any other value;
/// - "y": for a text label, the place in its `categories` as int64 [rows]; for a number, its standardised
///   value as float32 [rows].
///
/// "x" or "categories" is absent if it would have no column.
struct Columns {
  /// All but the label, in the order of their names, so that the order in a file does not matter.
  std::vector<Column> inputs;
  Column label;
  /// The words that were given to mean a missing value, besides the usual ones.
  std::vector<std::string> missing;

  /// The width of "x".
  [[nodiscard]] std::int64_t numbers() const {
    std::int64_t width = 0;
    for (const Column& column : inputs) {
      if (column.kind == Column::Kind::number) width += column.has_gaps ? 2 : 1;
    }
    return width;
  }

  bool operator==(const Columns&) const = default;
};

}  // namespace gradwire
