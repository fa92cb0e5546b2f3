#pragma once

// CSV files, as people and spreadsheets save them. docs/csv.md has the rules and the limits.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/columns.hpp>
#include <gradwire/data.hpp>
#include <gradwire/export.hpp>
#include <gradwire/splits.hpp>

namespace gradwire {

/// How the files are written. What is unset is worked out for each file, and is an error where that file can
/// be read in two ways.
struct CsvFormat {
  /// A name that iconv knows.
  std::string encoding = "UTF-8";
  std::optional<char> delimiter;
  /// '.' or ','.
  std::optional<char> decimal;
  /// The line with the columns' names, counted from one.
  std::optional<std::int64_t> header_line;
  /// Words that mean a missing value, besides the usual ones.
  std::vector<std::string> missing;
};

/// What to learn from the files. Columns are named as in the header, in any case.
struct CsvOptions {
  /// The column to predict.
  std::string label;
  CsvFormat format;
  /// Columns whose kind is not left to their values. A label in `text` has classes, and one in `numbers` is a
  /// quantity.
  std::vector<std::string> text;
  std::vector<std::string> numbers;
  std::vector<std::string> ignored;
  Validation validation;
  /// A trained model's, to read by in place of `label`, `text`, `numbers` and `ignored`.
  std::optional<Columns> columns;
};

/// The files' rows, as `Columns` describes their batches. `classes` is zero if the label is a quantity.
struct CsvSplits : DataSplits {
  Columns columns;
  /// For people: how the files and each column were read, a line each.
  std::vector<std::string> notes;
};

/// Reads and checks every row of the files and folders, gzipped or not. Rows that do not fit in memory go to
/// a temporary file. Throws IoError, with the file, the line, the cause and the option that settles it.
GRADWIRE_API CsvSplits open_csv(const std::vector<std::filesystem::path>& paths, const CsvOptions& options);

/// A file's rows in order, as a trained model takes them. It finds the columns by name, and needs no label.
class GRADWIRE_API CsvReader {
 public:
  /// Some rows, and the line on which each begins.
  struct Rows {
    /// Without "y".
    Batch batch;
    std::vector<std::int64_t> lines;
  };

  /// Throws IoError as `open_csv` does, and so does `next`.
  CsvReader(const std::filesystem::path& file, const Columns& columns, const CsvFormat& format = {});
  CsvReader(CsvReader&& other) noexcept;
  CsvReader& operator=(CsvReader&& other) noexcept;
  ~CsvReader();

  /// Up to `rows` more, and none at the end.
  [[nodiscard]] Rows next(std::int64_t rows);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gradwire
