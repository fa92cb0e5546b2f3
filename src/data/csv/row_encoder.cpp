#include "data/csv/row_encoder.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/counted.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"
#include "data/csv/column_study.hpp"
#include "data/phrases.hpp"
#include "data/unicode.hpp"

namespace gradwire::csv {
namespace {

using Kind = Column::Kind;

/// Further from the mean, a value is more likely in another unit than a rare case.
constexpr double far_deviations = 100;

bool is_integer(const std::string& text) {
  const std::optional<Number> number = parse_number(text, 0);
  return number && number->mark == 0 && fmt::format("{}", number->value) == text;
}

}  // namespace

RowEncoder::Field::Field(const Column& column) : column(column) {
  if (!(std::isfinite(column.mean) && std::isfinite(column.deviation) && column.deviation > 0)) {
    fail("column {} has the mean {} and the deviation {}, which must be finite and the latter above 0",
         in_quotes(column.name), column.mean, column.deviation);
  }
  if (std::ranges::adjacent_find(column.categories, std::greater_equal{}) != column.categories.end())
    fail("the categories of column {} must differ, and be in the order of their bytes",
         in_quotes(column.name));
  for (const std::string& category : column.categories) {
    const auto [entry, is_new] = caseless.emplace(folded(category), categories.add(category));
    if (!is_new) entry->second = Vocabulary::absent;
  }
}

RowEncoder::RowEncoder(const Columns& columns, CsvFormat format, bool with_label)
    : columns_(columns), format_(std::move(format)), with_label_(with_label) {
  format_.missing.insert(format_.missing.end(), columns.missing.begin(), columns.missing.end());
  for (const Column& column : columns.inputs) {
    if (column.kind != Kind::ignored) fields_.emplace_back(column);
  }
  if (fields_.empty()) fail("the columns have no input that is not ignored");
  if (with_label) {
    const Column& label = columns.label;
    if (label.kind == Kind::ignored) fail("the label {} is ignored", in_quotes(label.name));
    fields_.emplace_back(label).has_numeric_classes =
        label.kind == Kind::text && std::ranges::all_of(label.categories, is_integer);
  }
  for (const Field& field : fields_) names_.push_back(field.column.name);
}

BatchMaker RowEncoder::batch_maker() const {
  std::vector<CellCode> inputs(width() - (with_label_ ? 1 : 0));
  for (std::size_t cell = 0; cell < inputs.size(); ++cell) inputs[cell].cell = cell;
  return {columns_, std::move(inputs), with_label_ ? std::optional{CellCode{width() - 1}} : std::nullopt};
}

void RowEncoder::open(const std::string& path) {
  file_.emplace(path, format_, names_);
  places_ = file_->places();
  std::vector<std::size_t> numeric_places;
  for (std::size_t cell = 0; cell < width(); ++cell) {
    if (fields_[cell].column.kind == Kind::number || fields_[cell].has_numeric_classes)
      numeric_places.push_back(places_[cell]);
  }
  file_->expect_numbers_at(std::move(numeric_places));
}

bool RowEncoder::next() { return with_label_ ? file_->next_with_label(places_.back()) : file_->next(); }

void RowEncoder::encode(std::span<Cell> cells) {
  ++rows_;
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    Field& field = fields_[cell];
    if (field.column.kind == Kind::number) {
      cells[cell] = number(field, places_[cell]);
    } else {
      const bool is_label = with_label_ && cell + 1 == cells.size();
      cells[cell] = is_label ? class_of(field, places_[cell]) : category(field, places_[cell]);
    }
  }
  if (!file_->objection().empty()) throw IoError(file_->objection());
}

Cell RowEncoder::gap(Field& field, bool is_trained) {
  if (!is_trained && !std::exchange(field.has_warned_of_gap, true)) {
    log(LogLevel::warning,
        "{}: column {} has no value, which never happened in training. Such gaps count as {}", file_->where(),
        in_quotes(field.column.name), field.column.kind == Kind::number ? "the mean" : "an unseen category");
  }
  return missing_cell;
}

Cell RowEncoder::number(Field& field, std::size_t place) {
  double value = file_->plain_number(place);
  if (std::isnan(value)) {
    const std::optional<Number> number = file_->number(place);
    if (!number)
      throw IoError(
          stray_word_message(file_->where(place), file_->field(place), "as its values were in training"));
    value = number->value;
  }
  if (std::isnan(value)) return gap(field, field.column.has_gaps);
  const Column& column = field.column;
  if (std::abs(value - column.mean) > far_deviations * column.deviation &&
      !std::exchange(field.has_warned_of_distance, true)) {
    log(LogLevel::warning,
        "{} is far from the values of training, whose mean was {:.6g} and deviation {:.6g}",
        file_->where(place), column.mean, column.deviation);
  }
  return value;
}

std::int32_t RowEncoder::find(const Field& field, std::string_view text) {
  const std::int32_t id = field.categories.find(spelling_of(text));
  return id != Vocabulary::absent ? id : field.categories.find(category_of(text, buffer_));
}

Cell RowEncoder::category(Field& field, std::size_t place) {
  const std::string_view text = file_->field(place);
  if (file_->is_missing(place)) return gap(field, field.categories.size() > 0 && field.categories[0].empty());
  std::int32_t id = find(field, text);
  if (id != Vocabulary::absent) return id;
  if (const auto twin = field.caseless.find(folded(text)); twin != field.caseless.end()) id = twin->second;
  Tally& tally = id == Vocabulary::absent ? field.unseen : field.recased;
  if (tally.count++ == 0) tally.first = file_->where(place);
  return id;
}

Cell RowEncoder::class_of(const Field& field, std::size_t place) {
  const std::optional<Number> number = field.has_numeric_classes ? file_->number(place) : std::nullopt;
  const std::int32_t id =
      number ? field.categories.find(fmt::format("{}", number->value)) : find(field, file_->field(place));
  if (id == Vocabulary::absent && file_->objection().empty()) {
    fail<IoError>(
        "{} is no class of the training rows, which have {}. Correct it, or give --missing {} to leave "
        "such rows out",
        file_->where(place), listed(field.column.categories, 10), in_quotes(file_->field(place)));
  }
  return id;
}

void RowEncoder::warn_of_unseen_categories() {
  const auto warn = [&](Tally& tally, std::string_view what) {
    if (const std::int64_t count = std::exchange(tally.count, 0); count > 0)
      log(LogLevel::warning, "{} {}, as in {} of the {}", tally.first, what, count, counted(rows_, "row"));
  };
  for (Field& field : fields_) {
    warn(field.unseen, "is a category that the model does not know");
    warn(field.recased, "counts as the category that training had in another case");
  }
}

}  // namespace gradwire::csv
