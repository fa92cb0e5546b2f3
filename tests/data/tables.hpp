#pragma once

// What the tests of CSV tables share.

#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include <gradwire/csv.hpp>

#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace gradwire::tables {

using Words = std::vector<std::string>;
using Values = std::vector<double>;

/// A header, and a line for each number below `rows`.
inline std::string table_of(const std::string& header, int rows,
                            const std::function<std::string(int)>& line) {
  std::string text = header + "\n";
  for (int row = 0; row < rows; ++row) text += line(row) + "\n";
  return text;
}

/// The label is "y" unless the options name one.
inline CsvSplits open_text(const std::string& text, CsvOptions options = {}) {
  if (options.label.empty()) options.label = "y";
  const Scratch scratch;
  return open_csv({scratch.write("t.csv", text)}, options);
}

inline std::string refusal_of(const std::string& text, const CsvOptions& options = {}) {
  return error_of<IoError>([&] { open_text(text, options); });
}

inline Batch all_of(const Dataset& rows) {
  std::vector<std::int64_t> indices(rows.size());
  std::iota(indices.begin(), indices.end(), 0);
  return rows.get(indices);
}

inline Values values_of(const Tensor& tensor) {
  if (tensor.dtype() == DType::int64)
    return {tensor.values<std::int64_t>().begin(), tensor.values<std::int64_t>().end()};
  return {tensor.values().begin(), tensor.values().end()};
}

inline Values values_of(const Dataset& rows, const std::string& field) {
  return values_of(all_of(rows)[field]);
}

inline bool are_equal(const Batch& left, const Batch& right) {
  if (left.fields().size() != right.fields().size()) return false;
  for (const auto& [name, tensor] : left.fields()) {
    if (values_of(tensor) != values_of(right[name])) return false;
  }
  return true;
}

inline bool are_equal(const CsvSplits& left, const CsvSplits& right) {
  return left.columns == right.columns && are_equal(all_of(*left.train), all_of(*right.train)) &&
         (left.test ? right.test && are_equal(all_of(*left.test), all_of(*right.test)) : !right.test);
}

inline std::string notes_of(const CsvSplits& table) {
  std::string text;
  for (const std::string& note : table.notes) text += note + "\n";
  return text;
}

}  // namespace gradwire::tables
