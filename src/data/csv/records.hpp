#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/csv.hpp>

#include "base/storage.hpp"

namespace gradwire::csv {

/// One row of a file.
struct Record {
  /// One for each name of the header: UTF-8 with composed accents, without quotes or the spaces around it,
  /// and with any line break as "\n".
  std::span<const std::string_view> fields;
  /// Where it begins, counted from one.
  std::int64_t line = 0;
};

/// One file as a header and rows of text, whatever its compression, encoding, delimiter and line ends. It
/// passes over titles and empty rows, and knows nothing of what the text means. Throws IoError.
class RecordReader {
 public:
  /// `expected` are names that the header must have, which tell it from a title.
  RecordReader(const storage::Path& file, const CsvFormat& format, std::span<const std::string> expected);
  ~RecordReader();
  RecordReader(const RecordReader&) = delete;
  RecordReader& operator=(const RecordReader&) = delete;

  /// No two are the same name, apart from empty ones.
  [[nodiscard]] const std::vector<std::string>& names() const;
  [[nodiscard]] std::int64_t header_line() const;
  [[nodiscard]] char delimiter() const;

  /// Null at the end. It lasts until the next call.
  const Record* next();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Equal for two spellings of one column's name: in another case, or with spaces, hyphens or underscores.
GRADWIRE_API std::string name_key(std::string_view name);

}  // namespace gradwire::csv
