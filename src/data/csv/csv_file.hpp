#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <gradwire/csv.hpp>

#include "data/csv/numbers.hpp"
#include "data/csv/records.hpp"
#include "data/csv/row_store.hpp"
#include "data/csv/words.hpp"

namespace gradwire::csv {

/// Whether it is what pandas and R write above the rows' numbers, or what pandas makes of that later.
bool is_unnamed(std::string_view name);

/// One file: its columns by name, and its fields as numbers with the file's own decimal mark.
class CsvFile {
 public:
  /// Throws IoError unless the header has the `expected` names.
  CsvFile(std::string path, CsvFormat format, std::span<const std::string> expected);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return records_.names(); }
  [[nodiscard]] std::int64_t header_line() const { return records_.header_line(); }
  [[nodiscard]] std::optional<std::size_t> find(std::string_view name) const;

  /// Of the expected names.
  [[nodiscard]] std::vector<std::size_t> places() const;

  /// The columns in which to look ahead for the decimal mark, if a number leaves it open.
  void expect_numbers_at(std::vector<std::size_t> places) { numeric_places_ = std::move(places); }

  /// Moves to the next row, if there is one. Throws Cancelled if this thread is interrupted.
  bool next();
  /// The same, past rows in which this field is missing.
  bool next_with_label(std::size_t place);

  [[nodiscard]] std::int64_t line() const { return record_->line; }
  /// "file:line".
  [[nodiscard]] std::string where() const;
  /// "file:line: 'value' in column 'name'".
  [[nodiscard]] std::string where(std::size_t place) const;

  [[nodiscard]] std::string_view field(std::size_t place) const { return record_->fields[place]; }
  [[nodiscard]] bool is_missing(std::size_t place) const { return missing_.contains(field(place)); }

  /// Nothing for a word, and `missing_cell` as the value of what is missing.
  std::optional<Number> number(std::size_t place);

  /// A short cut for most numbers. NaN where only `number` can tell.
  [[nodiscard]] double plain_number(std::size_t place) const {
    const double value = parse_plain_number(field(place), decimal_);
    return missing_.may_contain(value) ? missing_cell : value;
  }

  /// Keeps the first reason not to trust the numbers. It is not thrown, since the column may yet prove to be
  /// text.
  void object(std::size_t place, std::string_view reason);
  [[nodiscard]] const std::string& objection() const { return objection_; }

  /// A line on how the file was read.
  [[nodiscard]] std::string note() const;
  /// Empty unless rows were passed over.
  [[nodiscard]] std::string warning() const;

 private:
  Number weigh_mark(const Number& number, std::size_t place);
  void take_mark_from(const Number& number, const Record& record, std::size_t place);
  void look_ahead_for_mark(bool may_assume_point);

  std::string path_;
  CsvFormat format_;
  std::vector<std::string> expected_;
  MissingWords missing_;
  RecordReader records_;
  std::unordered_map<std::string, std::size_t> places_;
  std::vector<std::size_t> numeric_places_;
  const Record* record_ = nullptr;
  std::int64_t rows_ = 0;
  std::int64_t skipped_rows_ = 0;
  std::int64_t first_skipped_line_ = 0;
  /// Zero until something shows it.
  char decimal_;
  std::string decimal_evidence_;
  std::string objection_;
};

}  // namespace gradwire::csv
