#pragma once

// Learning a column from its values while they are read.

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <gradwire/columns.hpp>

#include "data/csv/batches.hpp"
#include "data/csv/csv_file.hpp"
#include "data/csv/moments.hpp"
#include "data/csv/vocabulary.hpp"

namespace gradwire::csv {

/// What is known of a column before it is read.
struct ColumnPlan {
  std::string name;
  /// The user's choice.
  std::optional<Column::Kind> kind;
  bool is_label = false;
  /// An earlier reading has found both numbers and words.
  bool is_mixed = false;
};

struct Finding {
  Column column;
  CellCode code;
  /// What a user should know beyond `column`.
  std::vector<std::string> remarks;
};

/// Reads a column as the kind of its first value. If a word follows numbers, the column `turned_mixed` and
/// must be read again, as text; whether it may be text is judged from all its values at the end.
class ColumnStudy {
 public:
  /// It keeps up to `most_words` different words in mind.
  ColumnStudy(ColumnPlan plan, std::int32_t most_words);

  [[nodiscard]] bool is_text() const { return mode_ == Mode::text; }
  [[nodiscard]] bool turned_mixed() const { return mode_ == Mode::abandoned; }

  void start_file() { ++file_; }

  /// Rows that are held out count towards the kind and a label's classes, and towards nothing else.
  Cell read(CsvFile& file, std::size_t place, bool is_held_out) {
    if (file.field(place).empty()) return count_gap(is_held_out);
    if (mode_ == Mode::text) return read_text(file, place, is_held_out);
    if (mode_ == Mode::numbers && unit_ != Unit::date) {
      if (const double value = file.plain_number(place); !std::isnan(value)) return count(value, is_held_out);
    }
    return read_number(file, place, is_held_out);
  }

  /// Once, after the last row. Throws IoError if the column cannot be used.
  [[nodiscard]] Finding conclude();

 private:
  enum class Mode : std::uint8_t { undecided, numbers, text, abandoned };

  struct Uses {
    std::int64_t all = 0;
    std::int64_t training = 0;
    bool is_number = false;
    std::int32_t first_file = 0;
    std::int32_t last_file = 0;

    void add(bool is_held_out) {
      ++all;
      training += is_held_out ? 0 : 1;
    }
  };

  /// How many of a text column's values are numbers, and how many are words.
  struct Mixture {
    std::int64_t numbers = 0;
    std::int64_t words = 0;
    std::int64_t different_numbers = 0;
    std::int64_t different_words = 0;
    /// Over half are numbers, or resemble them.
    bool is_mostly_numeric = false;
  };

  Cell count(double value, bool is_held_out) {
    if (counts_rows_) counts_rows_ = value == ++last_;
    if (may_be_classes_) meet_label(value);
    if (!is_held_out) moments_.add(value);
    return value;
  }

  Cell count_gap(bool is_held_out) {
    gaps_ += is_held_out ? 0 : 1;
    return missing_cell;
  }

  Cell read_number(CsvFile& file, std::size_t place, bool is_held_out);
  Cell meet_word(CsvFile& file, std::size_t place, bool is_held_out);
  void meet_unit(CsvFile& file, std::size_t place, Unit unit);
  void meet_label(double value);
  Cell read_text(CsvFile& file, std::size_t place, bool is_held_out);
  Cell meet_unlisted(const CsvFile& file, std::size_t place, bool is_held_out);

  void merge_spellings();
  [[nodiscard]] Mixture mixture() const;
  void judge_mixture(Finding& finding) const;
  void warn_of_twins(std::span<const std::int32_t> ids) const;
  void conclude_numbers(Finding& finding) const;
  void conclude_text(Finding& finding) const;
  void conclude_numeric_classes(Finding& finding) const;
  void conclude_text_classes(Finding& finding) const;
  void conclude_label(Finding& finding) const;
  void set_categories(Finding& finding, std::vector<std::int32_t> ids, bool with_missing) const;

  ColumnPlan plan_;
  Mode mode_;
  std::int32_t file_ = 0;
  std::int64_t gaps_ = 0;

  Moments moments_;
  Unit unit_ = Unit::none;
  bool has_leading_zeros_ = false;
  /// Whether each value so far is one more than the last.
  bool counts_rows_ = true;
  double last_ = 0;
  /// A label's values, for as long as they may be classes.
  bool may_be_classes_;
  std::vector<double> class_values_;
  std::int64_t labels_ = 0;

  std::int32_t most_words_;
  Vocabulary words_;
  std::vector<Uses> uses_;
  /// The id in `words_` of each id that was given to a cell, if `merge_spellings` has changed them.
  std::vector<std::int32_t> merged_ids_;
  /// Of the numbers, and of the words, for which `words_` had no room.
  Uses unlisted_numbers_{.is_number = true};
  Uses unlisted_words_;
  std::string first_word_;
  std::string first_word_place_;
  /// A remark on the first spelling that stands for another.
  std::string respelt_;
};

/// The message for a word among numbers. `place` is from `CsvFile::where`.
std::string stray_word_message(std::string_view place, std::string_view word, std::string_view why);

}  // namespace gradwire::csv
