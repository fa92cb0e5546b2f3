#include "data/csv/csv_file.hpp"

#include <algorithm>
#include <utility>

#include "base/counted.hpp"
#include "base/fail.hpp"
#include "base/interruption.hpp"
#include "data/phrases.hpp"
#include "data/reading.hpp"

namespace gradwire::csv {
namespace {

void heed_interruption(std::int64_t row) {
  if (row % 4096 != 0) return;
  poll_data_wait();
  if (is_interrupted()) fail<Cancelled>("interrupted");
}

std::string_view name_of_mark(char mark) { return mark == '.' ? "point" : "comma"; }

}  // namespace

bool is_unnamed(std::string_view name) {
  constexpr std::string_view stand_in = "Unnamed: ";
  return name.empty() ||
         (name.starts_with(stand_in) && name.size() > stand_in.size() && is_digit(name.back()));
}

CsvFile::CsvFile(std::string path, CsvFormat format, std::span<const std::string> expected)
    : path_(std::move(path)),
      format_(std::move(format)),
      expected_(expected.begin(), expected.end()),
      missing_(format_.missing),
      records_(path_, format_, expected_),
      decimal_(format_.decimal.value_or(0)),
      decimal_evidence_("--decimal") {
  if (format_.decimal && decimal_ != '.' && decimal_ != ',')
    fail("the decimal mark is {}, and must be '.' or ','", in_quotes({&decimal_, 1}));
  for (std::size_t place = 0; place < names().size(); ++place) {
    if (!names()[place].empty()) places_.emplace(name_key(names()[place]), place);
  }
}

std::optional<std::size_t> CsvFile::find(std::string_view name) const {
  const auto found = places_.find(name_key(name));
  return found == places_.end() ? std::nullopt : std::optional{found->second};
}

std::vector<std::size_t> CsvFile::places() const {
  std::vector<std::size_t> places;
  places.reserve(expected_.size());
  for (const std::string& name : expected_) places.push_back(places_.at(name_key(name)));
  return places;
}

bool CsvFile::next() {
  heed_interruption(rows_);
  record_ = records_.next();
  if (record_ == nullptr) return false;
  ++rows_;
  return true;
}

bool CsvFile::next_with_label(std::size_t place) {
  while (next()) {
    if (!is_missing(place)) return true;
    if (skipped_rows_++ == 0) first_skipped_line_ = line();
  }
  return false;
}

std::string CsvFile::where() const { return fmt::format("{}:{}", path_, line()); }

std::string CsvFile::where(std::size_t place) const {
  return fmt::format("{}: {} in column {}", where(), in_quotes(field(place)), in_quotes(names()[place]));
}

void CsvFile::object(std::size_t place, std::string_view reason) {
  if (objection_.empty()) objection_ = fmt::format("{} {}", where(place), reason);
}

std::optional<Number> CsvFile::number(std::size_t place) {
  const std::optional<Number> number = parse_number(field(place), decimal_);
  if ((!number || missing_.may_contain(number->value)) && is_missing(place)) return Number{missing_cell};
  if (number && number->mark != 0 && number->mark != decimal_) return weigh_mark(*number, place);
  return number;
}

Number CsvFile::weigh_mark(const Number& number, std::size_t place) {
  if (!objection_.empty()) return number;
  if (decimal_ != 0) {
    object(place, fmt::format("needs a decimal {}, but {} gives this file a decimal {}. Correct the file or "
                              "--decimal, or give --text {} if the column holds no numbers",
                              name_of_mark(number.mark), decimal_evidence_, name_of_mark(decimal_),
                              in_quotes(names()[place])));
  } else if (!number.is_ambiguous) {
    take_mark_from(number, *record_, place);
  } else {
    look_ahead_for_mark(number.mark == '.' && records_.delimiter() == ',');
    if (decimal_ != 0) return parse_number(field(place), decimal_).value_or(number);
    object(place,
           fmt::format("has a {} that may mark decimals or thousands, and no other number in the file tells "
                       "which. Give the decimal mark: --decimal . or --decimal ,",
                       name_of_mark(number.mark)));
  }
  return number;
}

void CsvFile::take_mark_from(const Number& number, const Record& record, std::size_t place) {
  decimal_ = number.mark;
  decimal_evidence_ = fmt::format("{} in column {} on line {}", in_quotes(record.fields[place]),
                                  in_quotes(names()[place]), record.line);
}

// Who separates fields with commas writes decimal points, unless some number has a comma. One that comes
// after the rows searched is still an error, so there is no need to read such a file twice.
void CsvFile::look_ahead_for_mark(bool may_assume_point) {
  constexpr std::int64_t rows_searched = 4096;
  RecordReader ahead(path_, format_, expected_);
  std::vector<std::size_t> places = numeric_places_;
  for (std::int64_t row = 0; const Record* record = ahead.next(); ++row) {
    heed_interruption(row);
    if (may_assume_point && row > rows_ + rows_searched) break;
    for (auto place = places.begin(); place != places.end();) {
      const std::string_view text = record->fields[*place];
      const std::optional<Number> number = parse_number(text, 0);
      if (number && number->mark != 0 && !missing_.contains(text)) {
        if (!number->is_ambiguous) return take_mark_from(*number, *record, *place);
        may_assume_point = may_assume_point && number->mark == '.';
      }
      place = number || missing_.contains(text) ? place + 1 : places.erase(place);
    }
  }
  if (!may_assume_point) return;
  decimal_ = '.';
  decimal_evidence_ = "the comma between fields";
}

std::string CsvFile::note() const {
  const char delimiter = records_.delimiter();
  std::string note = fmt::format("{}: {}, separated by {}", path_, counted(rows_ - skipped_rows_, "row"),
                                 delimiter == '\t' ? "tabs" : in_quotes({&delimiter, 1}));
  if (decimal_ == ',') note += ", with decimal commas";
  if (records_.header_line() > 1) note += fmt::format(", header on line {}", records_.header_line());
  if (skipped_rows_ > 0) note += fmt::format(", leaving out {} without a label", skipped_rows_);
  return note;
}

std::string CsvFile::warning() const {
  if (skipped_rows_ == 0) return {};
  return fmt::format("{}:{}: this row has no label. Leaving out {} in all", path_, first_skipped_line_,
                     counted(skipped_rows_, "such row"));
}

}  // namespace gradwire::csv
