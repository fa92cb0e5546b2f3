#pragma once

// What `CsvSplits::notes` says. Both functions stay short for many columns.

#include <span>
#include <string>
#include <vector>

#include "data/csv/column_study.hpp"

namespace gradwire::csv {

void note_files(std::span<const std::string> lines, std::string_view prefix, std::vector<std::string>& notes);

/// A row for each column, aligned.
void note_columns(std::span<const Finding> inputs, const Finding& label, std::vector<std::string>& notes);

}  // namespace gradwire::csv
