#include "data/csv/column_study.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "base/counted.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"
#include "data/phrases.hpp"
#include "data/unicode.hpp"

namespace gradwire::csv {
namespace {

using Kind = Column::Kind;

/// More different integers than this are a quantity, and more different words are no accident.
constexpr std::int64_t few = 20;
constexpr std::size_t max_categories = 10'000;
constexpr std::size_t max_word_bytes = 256;
constexpr std::size_t mean_word_bytes = 64;

void ignore(Finding& finding, std::string reason) {
  finding.column = {.name = finding.column.name, .kind = Kind::ignored};
  finding.remarks = {std::move(reason)};
}

/// What is left of a value without the slips of typing: case, wide letters, spaces, and punctuation at its
/// end. Signs stay, since A+ is not A-.
std::string gist_of(std::string_view word) {
  std::string buffer;
  std::string gist = folded(word);
  std::erase_if(gist, [](char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); });
  if (const std::size_t last = gist.find_last_not_of(".,;:!"); last != std::string::npos)
    gist.erase(last + 1);
  return std::string(category_of(gist, buffer));
}

std::string_view remedy_for(std::string_view word, std::string_view unless_date) {
  return is_local_date(word) ? "Write dates as 2024-12-31" : unless_date;
}

}  // namespace

std::string stray_word_message(std::string_view place, std::string_view word, std::string_view why) {
  return fmt::format("{} is not a number, {}. {}, or give --missing {} if it means that there is no value",
                     place, why, remedy_for(word, "Correct it"), in_quotes(word));
}

ColumnStudy::ColumnStudy(ColumnPlan plan, std::int32_t most_words)
    : plan_(std::move(plan)),
      mode_(plan_.kind == Kind::text || plan_.is_mixed ? Mode::text : Mode::undecided),
      may_be_classes_(plan_.is_label && !plan_.kind),
      most_words_(most_words) {}

Cell ColumnStudy::read_number(CsvFile& file, std::size_t place, bool is_held_out) {
  if (mode_ == Mode::abandoned) return count_gap(is_held_out);
  const std::optional<Number> number = file.number(place);
  if (!number) return meet_word(file, place, is_held_out);
  if (std::isnan(number->value)) return count_gap(is_held_out);
  if (mode_ == Mode::undecided) {
    mode_ = Mode::numbers;
    unit_ = number->unit;
    last_ = number->value - 1;
  }
  if (number->unit != unit_) meet_unit(file, place, number->unit);
  has_leading_zeros_ |= number->has_leading_zero;
  return count(number->value, is_held_out);
}

Cell ColumnStudy::meet_word(CsvFile& file, std::size_t place, bool is_held_out) {
  if (plan_.kind)
    throw IoError(
        stray_word_message(file.where(place), file.field(place), "though --numbers names the column"));
  mode_ = mode_ == Mode::undecided ? Mode::text : Mode::abandoned;
  return is_text() ? read_text(file, place, is_held_out) : missing_cell;
}

void ColumnStudy::meet_unit(CsvFile& file, std::size_t place, Unit unit) {
  // A spreadsheet shows a sign on some cells and not on others, but a date is never a plain number.
  const bool fits = (unit == Unit::none || unit_ == Unit::none) && unit != Unit::date && unit_ != Unit::date;
  if (!fits && file.objection().empty()) {
    file.object(place,
                fmt::format("is in another unit than the values above it. Correct it, or give --text {0} or "
                            "--ignored {0}",
                            in_quotes(plan_.name)));
  }
  if (unit != Unit::none) unit_ = unit;
}

void ColumnStudy::meet_label(double value) {
  ++labels_;
  if (std::ranges::count(class_values_, value) > 0) return;
  class_values_.push_back(value);
  may_be_classes_ = value == std::trunc(value) && std::abs(value) < 1e15 && unit_ == Unit::none &&
                    std::ssize(class_values_) <= few;
}

Cell ColumnStudy::read_text(CsvFile& file, std::size_t place, bool is_held_out) {
  const std::string_view text = file.field(place);
  const std::int32_t id = words_.find(text);
  if (id == Vocabulary::absent) return meet_unlisted(file, place, is_held_out);
  uses_[id].add(is_held_out);
  uses_[id].last_file = file_;
  return id;
}

Cell ColumnStudy::meet_unlisted(const CsvFile& file, std::size_t place, bool is_held_out) {
  if (file.is_missing(place)) return count_gap(is_held_out);
  const std::string_view text = file.field(place);
  const bool is_number = !std::isnan(parse_plain_number(text, 0)) || parse_number(text, 0).has_value();
  if (!is_number && first_word_.empty()) {
    first_word_ = text;
    first_word_place_ = file.where(place);
  }
  if (text.size() > max_word_bytes || words_.size() == most_words_ ||
      words_.bytes() > most_words_ * mean_word_bytes) {
    (is_number ? unlisted_numbers_ : unlisted_words_).add(is_held_out);
    return Vocabulary::absent;
  }
  uses_.emplace_back(Uses{.is_number = is_number, .first_file = file_, .last_file = file_}).add(is_held_out);
  return words_.add(text);
}

Finding ColumnStudy::conclude() {
  Finding finding{{.name = plan_.name, .kind = is_text() ? Kind::text : Kind::number}};
  if (is_text()) merge_spellings();
  if (plan_.is_label) {
    if (is_text()) judge_mixture(finding);
    conclude_label(finding);
  } else if (is_text()) {
    conclude_text(finding);
    judge_mixture(finding);
  } else {
    conclude_numbers(finding);
  }
  return finding;
}

void ColumnStudy::merge_spellings() {
  std::string buffer;
  const auto is_respelt = [&](std::int32_t id) { return category_of(words_[id], buffer) != words_[id]; };
  if (std::ranges::none_of(std::views::iota(0, words_.size()), is_respelt)) return;
  Categories categories = categories_of(words_, [&](std::int32_t earlier, std::int32_t later) {
    const Uses& one = uses_[earlier];
    const Uses& other = uses_[later];
    return one.first_file == other.first_file || one.last_file == other.first_file ||
           one.last_file == other.last_file;
  });
  std::vector<Uses> merged(categories.names.size());
  for (std::int32_t id = 0; id < words_.size(); ++id) {
    Uses& uses = merged[categories.ids[id]];
    uses = {uses.all + uses_[id].all, uses.training + uses_[id].training, uses_[id].is_number};
    if (respelt_.empty() && uses.is_number && categories.names[categories.ids[id]] != words_[id])
      respelt_ = in_quotes(words_[id]) + " counts as " + in_quotes(categories.names[categories.ids[id]]);
  }
  uses_ = std::move(merged);
  words_ = std::move(categories.names);
  merged_ids_ = std::move(categories.ids);
}

ColumnStudy::Mixture ColumnStudy::mixture() const {
  Mixture found{unlisted_numbers_.all, unlisted_words_.all, unlisted_numbers_.all, unlisted_words_.all};
  // The first few thousand different values stand for the others.
  constexpr std::int32_t sampled_words = 4096;
  std::int64_t sampled = 0;
  std::int64_t numeric = 0;
  for (std::int32_t id = 0; id < words_.size(); ++id) {
    const Uses& uses = uses_[id];
    (uses.is_number ? found.numbers : found.words) += uses.all;
    ++(uses.is_number ? found.different_numbers : found.different_words);
    if (id >= sampled_words) continue;
    sampled += uses.all;
    if (uses.is_number || resembles_number(words_[id])) numeric += uses.all;
  }
  found.is_mostly_numeric = 2 * numeric > sampled || found.numbers >= found.words;
  return found;
}

void ColumnStudy::judge_mixture(Finding& finding) const {
  if (plan_.kind || first_word_.empty()) return;
  const auto [numbers, words, different_numbers, different_words, is_mostly_numeric] = mixture();
  const std::string name = in_quotes(plan_.name);
  const bool is_left_out = finding.column.kind == Kind::ignored;
  const auto warn = [&](std::string_view doubt) {
    log(LogLevel::warning, "{} is not a number, though {}. The column is {}. {}, or give --text {}{}",
        first_word_place_, doubt, is_left_out ? "left out" : "read as text",
        remedy_for(first_word_, "Correct it if it holds quantities"), name,
        plan_.is_label ? "" : " or --ignored " + name);
  };
  if (numbers == 0) {
    // Two values, such as <=50K and >50K, say as much as text as they would as numbers.
    if (is_mostly_numeric && different_words > 2) warn("most of its values resemble numbers");
    return;
  }

  const std::string share = fmt::format("{} of its {} values", numbers, numbers + words);
  // A word that stands for "no value" may fill most of a column, so it is variety that makes words text.
  const bool is_varied = words > numbers
                             ? different_words >= std::clamp<std::int64_t>(different_numbers, 2, few)
                             : different_words > few && words * 10 >= numbers + words;
  if (!is_varied || (is_mostly_numeric && is_left_out)) {
    fail<IoError>("{}, or --text {} to read the column as {}{}",
                  stray_word_message(first_word_place_, first_word_, fmt::format("though {} are", share)),
                  name, plan_.is_label ? "classes" : "categories",
                  plan_.is_label ? "" : ", or --ignored " + name);
  }
  finding.remarks.push_back("numbers in " + share);
  if (is_mostly_numeric || numbers * 10 >= numbers + words || different_numbers >= different_words)
    warn(share + " are");
}

void ColumnStudy::conclude_numbers(Finding& finding) const {
  if (moments_.count() == 0) return ignore(finding, "no training row has a value");
  const double deviation = moments_.deviation();
  // Its weights would never be trained, and would act at random on any other value.
  if (deviation == 0 && gaps_ == 0 && !plan_.kind) return ignore(finding, "the same in every training row");
  finding.column.mean = moments_.mean();
  finding.column.deviation = deviation > 0 ? deviation : 1;
  finding.column.has_gaps = gaps_ > 0;

  std::vector<std::string>& remarks = finding.remarks;
  if (gaps_ > 0) remarks.push_back(fmt::format("{} missing", gaps_));
  if (unit_ == Unit::date) remarks.emplace_back("dates, as seconds since 1970");
  if (unit_ == Unit::percent) remarks.emplace_back("1% is 0.01");
  if (plan_.kind || plan_.is_label) return;
  if (has_leading_zeros_) remarks.emplace_back("has leading zeros: give --text if these are codes");
  if (counts_rows_ && moments_.count() > few)
    remarks.emplace_back("counts the rows: give --ignored if it is an ID");
}

void ColumnStudy::set_categories(Finding& finding, std::vector<std::int32_t> ids, bool with_missing) const {
  std::vector<std::string>& categories = finding.column.categories;
  std::ranges::sort(ids, {}, [&](std::int32_t id) { return words_[id]; });
  if (with_missing) categories.emplace_back();
  finding.code.places.assign(words_.size(), -1);
  for (const std::int32_t id : ids) {
    finding.code.places[id] = static_cast<std::int32_t>(categories.size());
    categories.emplace_back(words_[id]);
  }
  if (!merged_ids_.empty()) {
    std::vector<std::int32_t> places = merged_ids_;
    for (std::int32_t& place : places) place = finding.code.places[place];
    finding.code.places = std::move(places);
  }
  if (!respelt_.empty()) finding.remarks.push_back(respelt_);
  warn_of_twins(ids);
}

void ColumnStudy::warn_of_twins(std::span<const std::int32_t> ids) const {
  std::unordered_map<std::string, std::int32_t> kept;
  for (const std::int32_t id : ids) kept.emplace(gist_of(words_[id]), id);
  for (std::int32_t id = 0; id < words_.size(); ++id) {
    const auto twin = kept.find(gist_of(words_[id]));
    if (twin == kept.end() || twin->second == id) continue;
    log(LogLevel::warning,
        "column {} has both {} and {}, which count as different values. If they are one, spell them alike",
        in_quotes(plan_.name), in_quotes(words_[twin->second]), in_quotes(words_[id]));
    return;
  }
}

void ColumnStudy::conclude_text(Finding& finding) const {
  // A value that comes once teaches nothing about itself, but trains the place of values never seen.
  std::vector<std::int32_t> ids;
  std::int64_t values = unlisted_numbers_.training + unlisted_words_.training;
  for (std::int32_t id = 0; id < words_.size(); ++id) {
    values += uses_[id].training;
    if (uses_[id].training > 1) ids.push_back(id);
  }
  if (ids.size() > max_categories) {
    std::ranges::sort(ids, {}, [&](std::int32_t id) { return std::pair{-uses_[id].training, words_[id]}; });
    ids.resize(max_categories);
  }
  std::int64_t rare = values;
  for (const std::int32_t id : ids) rare -= uses_[id].training;

  if (values == 0) return ignore(finding, "no training row has a value");
  if (ids.size() == 1 && rare == 0 && gaps_ == 0 && !plan_.kind)
    return ignore(finding, "the same in every training row");
  const bool has_dates = words_.size() > 0 && is_local_date(words_[0]);
  const std::string on_dates = "only dates such as 2024-12-31 are read as numbers";
  if (rare * 10 > values * 9 && !plan_.kind)
    return ignore(finding, has_dates ? on_dates
                                     : "nearly every value is rare, as in IDs or free text; --text keeps it");
  set_categories(finding, std::move(ids), gaps_ > 0);
  if (gaps_ > 0) finding.remarks.push_back(fmt::format("{} missing", gaps_));
  if (rare > 0) finding.remarks.push_back(counted(rare, "rare value") + " as unknown");
  if (words_.size() == most_words_)
    finding.remarks.push_back(fmt::format("only the first {} different values were counted", most_words_));
  if (has_dates) finding.remarks.push_back(on_dates);
}

void ColumnStudy::conclude_numeric_classes(Finding& finding) const {
  const auto spelt = [](double value) { return std::to_string(static_cast<std::int64_t>(value)); };
  finding.column.kind = Kind::text;
  finding.code.values = class_values_;
  std::ranges::sort(finding.code.values, {}, spelt);
  for (const double value : finding.code.values) finding.column.categories.push_back(spelt(value));
  finding.remarks.push_back(fmt::format("--numbers {} makes it a quantity", in_quotes(plan_.name)));
}

void ColumnStudy::conclude_text_classes(Finding& finding) const {
  const std::string name = in_quotes(plan_.name);
  if (unlisted_numbers_.all + unlisted_words_.all > 0 || std::cmp_greater(words_.size(), max_categories)) {
    fail<IoError>(
        "the label {} has more than {} classes, or one of more than {} bytes. Choose another with --label",
        name, max_categories, max_word_bytes);
  }
  const auto once = std::ranges::count(uses_, 1, &Uses::all);
  if (!plan_.kind && words_.size() > few && once * 10 > words_.size() * 9L) {
    fail<IoError>(
        "{} is not a number, and nearly every row has another label. Choose another column with --label, "
        "or give --text {} if these are classes",
        first_word_place_, name);
  }
  std::vector<std::int32_t> ids(words_.size());
  std::iota(ids.begin(), ids.end(), 0);
  set_categories(finding, std::move(ids), false);
  if (const auto unseen = std::ranges::count(uses_, 0, &Uses::training); unseen > 0)
    finding.remarks.push_back(fmt::format("{} only in held-out rows", unseen));
}

void ColumnStudy::conclude_label(Finding& finding) const {
  const std::int64_t different = std::ssize(class_values_);
  if (is_text()) {
    conclude_text_classes(finding);
  } else if (may_be_classes_ && (different <= 2 || labels_ >= 2 * different)) {
    conclude_numeric_classes(finding);
  } else {
    conclude_numbers(finding);
    if (!plan_.kind)
      finding.remarks.push_back(fmt::format("--text {} makes it classes", in_quotes(plan_.name)));
  }
  const std::vector<std::string>& classes = finding.column.categories;
  if (finding.column.kind == Kind::text ? classes.size() < 2 : moments_.deviation() == 0) {
    fail<IoError>(
        "the label {} is {} in every training row, so there is nothing to learn. Choose another with --label",
        in_quotes(plan_.name), classes.empty() ? fmt::format("{}", moments_.mean()) : in_quotes(classes[0]));
  }
}

}  // namespace gradwire::csv
