#include "data/csv/records.hpp"

#include <algorithm>
#include <array>
#include <bitset>
#include <utility>

#include "base/counted.hpp"
#include "base/log.hpp"
#include "data/csv/records/header.hpp"
#include "data/csv/records/lines.hpp"
#include "data/csv/records/splitter.hpp"
#include "data/phrases.hpp"
#include "data/unicode.hpp"

namespace gradwire::csv {
namespace {

/// A quick test of whether a field is one of some words, in any case. It errs only towards yes.
class Sieve {
 public:
  template <class Words>
  explicit Sieve(const Words& words) {
    for (const std::string_view word : words) holes_.set(hole_of(word));
  }

  [[nodiscard]] bool passes(std::string_view field) const { return holes_[hole_of(field)]; }

 private:
  static std::size_t hole_of(std::string_view word) {
    if (word.empty()) return 0;
    const auto caseless = [](char byte) -> std::size_t {
      return static_cast<signed char>(byte) < 0 ? 0 : static_cast<unsigned char>(byte) | 0x20U;
    };
    return (caseless(word.front()) * 61 + caseless(word.back()) + word.size() * 509) % holes;
  }

  static constexpr std::size_t holes = 8192;
  std::bitset<holes> holes_;
};

/// What spreadsheets call a row of sums, as `name_key` spells it.
constexpr std::array<std::string_view, 12> words_for_total{
    "total",  "totals", "grand total",    "sum",    "summe",         "gesamt",
    "totale", "totaal", "gesamtergebnis", "totalt", "total général", "total general"};

std::vector<std::string> keys_of(const auto& names) {
  std::vector<std::string> keys;
  keys.reserve(names.size());
  for (const std::string_view name : names) keys.push_back(name_key(name));
  return keys;
}

}  // namespace

class RecordReader::Impl {
 public:
  Impl(const storage::Path& file, const CsvFormat& format, std::span<const std::string> expected)
      : lines_(file, format.encoding),
        header_(read_header(lines_, format, expected)),
        splitter_(lines_, header_.delimiter),
        keys_(keys_of(header_.names)),
        name_sieve_(header_.names) {}

  [[nodiscard]] const Header& header() const { return header_; }

  const Record* next() {
    for (bool after_gap = false; splitter_.advance(); after_gap = true) {
      const Fields row = splitter_.fields();
      const Fields filled = without_padding(row);
      if (filled.empty() || is_comment(row, filled)) continue;
      if (is_header_again(filled)) {
        end_table();
        continue;
      }
      check_width(row, filled);
      watch_for_footer(filled, after_gap);
      if (lines_.number() > splitter_.line()) watch_for_stray_quotes(filled);
      record_ = {row.first(columns()), splitter_.line()};
      return &record_;
    }
    end_table();
    return nullptr;
  }

 private:
  /// What has been seen since the last header, of which there are several where files were joined.
  struct Table {
    /// Of the first row, with any empty fields beyond the header's.
    std::size_t width = 0;
    std::int64_t first_line = 0;
    /// The first row of another width.
    std::int64_t uneven_line = 0;
    bool last_column_has_gaps = false;
    std::int64_t totals = 0;
    /// Why the latest row is no data if it turns out to be the last.
    std::string footer;
  };

  [[nodiscard]] std::size_t columns() const { return header_.names.size(); }

  /// A full row is data even so, since #N/A and # 12 are values.
  [[nodiscard]] bool is_comment(Fields row, Fields filled) const {
    if (!row[0].starts_with('#')) return false;
    const bool spaced = row[0].size() == 1 || row[0][1] == ' ' || row[0][1] == '#';
    return row.size() == 1 ? columns() > 1
                           : spaced && (row.size() < columns() || (filled.size() == 1 && columns() > 2));
  }

  [[nodiscard]] bool is_header_again(Fields filled) const {
    if (!std::ranges::all_of(filled, [&](std::string_view field) { return name_sieve_.passes(field); }))
      return false;
    const std::vector<std::string> keys = keys_of(filled);
    if (keys == keys_) return true;
    if (std::ranges::is_permutation(keys, keys_)) {
      lines_.fail_at(
          splitter_.line(),
          "the header comes again, with its columns in another order. Pass the parts as separate files");
    }
    return false;
  }

  void check_width(Fields row, Fields filled) {
    const std::int64_t line = splitter_.line();
    if (row.size() < columns() || filled.size() > columns()) {
      const bool is_short = row.size() < columns();
      lines_.fail_at(
          line, "the row has {}, and the header on line {} names {}. {}{}",
          counted(std::ssize(is_short ? row : filled), "field"), header_.line, columns(),
          is_short ? "Add the empty fields that it lacks, or delete it if it is a note"
                   : fmt::format("A field that holds {} must be in quotes, and each column needs a name",
                                 in_quotes({&header_.delimiter, 1})),
          table_.width == 0 ? ". If the header is misread, pass --header-line or --delimiter" : "");
    }
    if (table_.width == 0) {
      table_.width = row.size();
      table_.first_line = line;
    }
    // A stray delimiter at the end of some rows is harmless, unless it may be an empty last field that one
    // too many or too few in the middle has moved.
    if (row.size() != table_.width && table_.uneven_line == 0) table_.uneven_line = line;
    table_.last_column_has_gaps |= filled.size() < columns();
    if (table_.uneven_line != 0 && table_.last_column_has_gaps) {
      lines_.fail_at(
          table_.uneven_line,
          "the row has another number of fields than line {}, and the last column may be empty, so "
          "the fields of either may have shifted. Give all rows the same number, and put quotes "
          "around a field that holds {}",
          table_.first_line, in_quotes({&header_.delimiter, 1}));
    }
  }

  void watch_for_footer(Fields filled, bool after_gap) {
    table_.footer.clear();
    std::string_view first = filled[0];
    const bool has_colon = filled.size() == 1 && first.find(':') != std::string_view::npos;
    if (filled.size() == 1 && columns() > 2 && (after_gap || has_colon) &&
        first.find(' ') != std::string_view::npos)
      table_.footer = fmt::format("has only {}, and looks like a note", in_quotes(first));
    if (first.ends_with(':')) first.remove_suffix(1);
    if (!total_sieve_.passes(first) || std::ranges::count(words_for_total, name_key(first)) == 0) return;
    // A word that other rows have too is a category.
    if (++table_.totals == 1)
      table_.footer = fmt::format("begins with {}, and looks like their sum", in_quotes(first));
  }

  void end_table() {
    if (!table_.footer.empty() && record_.line > table_.first_line) {
      lines_.fail_at(record_.line, "the last of the rows {}. Delete it, or if it is data, move it up",
                     table_.footer);
    }
    table_ = {};
  }

  /// Two stray quotes in one column make a sound field of all the rows between them.
  void watch_for_stray_quotes(Fields filled) {
    if (warned_of_quotes_ || columns() < 3) return;
    const std::int64_t line_breaks = lines_.number() - splitter_.line();
    const auto holds_rows = [&](std::string_view field) {
      return std::ranges::count(field, header_.delimiter) == line_breaks * (std::ssize(header_.names) - 1);
    };
    if (!std::ranges::any_of(filled, holds_rows)) return;
    warned_of_quotes_ = true;
    log(LogLevel::warning,
        "{}:{}: quotes make one row of the lines up to {}, though each has enough fields for a row of its "
        "own",
        lines_.file().string(), splitter_.line(), lines_.number());
  }

  Lines lines_;
  Header header_;
  Splitter splitter_;
  std::vector<std::string> keys_;
  Sieve name_sieve_;
  Sieve total_sieve_{words_for_total};
  Table table_;
  Record record_;
  bool warned_of_quotes_ = false;
};

RecordReader::RecordReader(const storage::Path& file, const CsvFormat& format,
                           std::span<const std::string> expected)
    : impl_(std::make_unique<Impl>(file, format, expected)) {}

RecordReader::~RecordReader() = default;

const std::vector<std::string>& RecordReader::names() const { return impl_->header().names; }
std::int64_t RecordReader::header_line() const { return impl_->header().line; }
char RecordReader::delimiter() const { return impl_->header().delimiter; }
const Record* RecordReader::next() { return impl_->next(); }

std::string name_key(std::string_view name) {
  std::string key;
  bool after_space = false;
  for (const char letter : folded(name)) {
    if (letter == ' ' || (letter >= '\t' && letter <= '\r')) {
      after_space = !key.empty();
      continue;
    }
    if (std::exchange(after_space, false)) key += ' ';
    // One for one, so that lag_1 and lag_-1 stay apart.
    key += letter == '_' || letter == '-' ? ' ' : letter;
  }
  return key;
}

}  // namespace gradwire::csv
