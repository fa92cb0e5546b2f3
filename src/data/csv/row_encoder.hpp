#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <gradwire/csv.hpp>

#include "data/csv/batches.hpp"
#include "data/csv/csv_file.hpp"
#include "data/csv/vocabulary.hpp"

namespace gradwire::csv {

/// Reads rows by columns that are known, and warns of what training has not prepared a model for.
class RowEncoder {
 public:
  /// Throws InvalidArgument for columns that no file could have given.
  RowEncoder(const Columns& columns, CsvFormat format, bool with_label);

  [[nodiscard]] std::size_t width() const { return fields_.size(); }
  [[nodiscard]] BatchMaker batch_maker() const;

  /// Goes on with another file.
  void open(const std::string& path);
  [[nodiscard]] const CsvFile& file() const { return *file_; }

  /// Moves to the next row, if there is one.
  bool next();
  void encode(std::span<Cell> cells);

  /// Once the last file has ended.
  void warn_of_unseen_categories();

 private:
  /// Values that earn one warning together.
  struct Tally {
    std::int64_t count = 0;
    std::string first;
  };

  struct Field {
    explicit Field(const Column& column);

    Column column;
    Vocabulary categories;
    /// Their ids by their `folded` names, or `absent` for a name that two share.
    std::unordered_map<std::string, std::int32_t> caseless;
    /// A label's classes are numbers, which the file may write in any way.
    bool has_numeric_classes = false;
    bool has_warned_of_gap = false;
    bool has_warned_of_distance = false;
    Tally unseen;
    Tally recased;
  };

  std::int32_t find(const Field& field, std::string_view text);
  Cell number(Field& field, std::size_t place);
  Cell category(Field& field, std::size_t place);
  Cell class_of(const Field& field, std::size_t place);
  Cell gap(Field& field, bool is_trained);

  Columns columns_;
  CsvFormat format_;
  bool with_label_;
  /// The inputs that are read, and then any label.
  std::vector<Field> fields_;
  std::vector<std::string> names_;
  std::optional<CsvFile> file_;
  std::vector<std::size_t> places_;
  std::int64_t rows_ = 0;
  std::string buffer_;
};

}  // namespace gradwire::csv
