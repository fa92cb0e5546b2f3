#pragma once

// Logs of clicks, for recommenders. docs/data.md has the formats, the hash and the limits.

#include <cstdint>
#include <filesystem>
#include <optional>

#include <gradwire/export.hpp>
#include <gradwire/splits.hpp>

namespace gradwire {

/// Text files with a sample a line. Batches have labels "y", float32 [samples] of 0 and 1, and "keys", int64
/// [samples, places], in which -1 marks an empty place.
struct ClickLog : StreamSplits {
  /// How a line is written.
  enum class Format : std::uint8_t {
    /// `label index:value ...`. The index is the key, and "values" is float32 in the shape of "keys". There
    /// are as many places as the batch's longest row needs, and at least one.
    libsvm,
    /// A label, numeric columns and categorical columns, with tabs between. "x" is float32 [samples,
    /// numeric_columns] and holds sign(v) * log(1 + |v|). Each categorical column has one place and one key.
    criteo,
  };

  Format format = Format::libsvm;
  /// Both are zero for libsvm.
  std::int64_t numeric_columns = 0;
  std::int64_t categorical_columns = 0;
};

/// What `open_click_log` cannot tell by itself.
struct ClickLogOptions {
  /// A file, or a folder's test files. A stream has no fraction.
  Validation validation;
  /// How many of the tab-separated columns after the label are numeric. Lines of 40 fields have 13 unless
  /// this is set, and others need it.
  std::optional<std::int64_t> numeric_columns;
};

/// Opens a file, or a folder of train* and test* files, gzipped or not, and reads no more than their first
/// lines. Throws IoError, and so does a reader that meets a malformed line, with the file and line number.
GRADWIRE_API ClickLog open_click_log(const std::filesystem::path& path, const ClickLogOptions& options = {});

}  // namespace gradwire
