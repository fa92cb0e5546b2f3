#pragma once

// Reading training files whose columns are not known yet.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <gradwire/csv.hpp>

#include "data/csv/column_study.hpp"
#include "data/csv/split_rows.hpp"

namespace gradwire::csv {

struct LearnedColumns {
  std::vector<Finding> inputs;
  Finding label;
  /// A line for each file.
  std::vector<std::string> file_notes;
};

/// Fills `rows`. Most files take one pass, and those with both numbers and words in a column up to about
/// three.
LearnedColumns learn_columns(std::span<const std::string> files, const CsvOptions& options, SplitRows& rows);

}  // namespace gradwire::csv
