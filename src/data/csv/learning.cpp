#include "data/csv/learning.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "base/counted.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"
#include "data/phrases.hpp"

namespace gradwire::csv {
namespace {

using Kind = Column::Kind;

/// As pandas names columns that have no names, and as years go.
bool counts_up(std::span<const double> numbers) {
  const auto skips = [](double one, double next) { return next != one + 1; };
  return numbers.size() > 1 && std::ranges::adjacent_find(numbers, skips) == numbers.end();
}

/// In a file without a header, --label may name a value of the first row, as the 1 of "column 1" does. That
/// row has its numbers where a later one with the same label has them.
void require_header(CsvFile& file, std::size_t label) {
  constexpr int rows_searched = 4096;
  const std::vector<std::string>& names = file.names();
  std::vector<double> numbers;
  std::vector<std::size_t> words;
  for (std::size_t place = 0; place < names.size(); ++place) {
    if (const std::optional<Number> number = parse_number(names[place], 0)) {
      numbers.push_back(number->value);
    } else if (!names[place].empty()) {
      words.push_back(place);
    }
  }
  if (numbers.empty() || counts_up(numbers)) return;
  const auto has_number = [&](std::size_t place) { return parse_number(file.field(place), 0).has_value(); };
  for (int row = 0; row < rows_searched && file.next(); ++row) {
    if (file.field(label) != names[label] || std::ranges::any_of(words, has_number)) continue;
    fail<IoError>(
        "{0}:{1}: this looks like a row of data: it has numbers, and {2} is also the label on line {3}. "
        "Add a line of names above it, or pass --header-line {1} if it is the header",
        file.path(), file.header_line(), in_quotes(names[label]), file.line());
  }
}

/// The header's named columns, with the label last.
std::vector<ColumnPlan> plan_columns(const std::string& path, const CsvOptions& options) {
  CsvFile file(path, options.format, {&options.label, 1});
  if (!options.format.header_line) require_header(file, file.places()[0]);
  std::vector<ColumnPlan> plans;
  for (const std::string& name : file.names()) plans.push_back({name});
  ColumnPlan& label = plans[file.places()[0]];
  label.is_label = true;
  const auto choose = [&](const std::vector<std::string>& names, Kind kind, std::string_view flag) {
    for (const std::string& name : names) {
      const std::optional<std::size_t> place = file.find(name);
      if (!place)
        fail<IoError>("{} has no column {}, which {} names. It has {}", path, in_quotes(name), flag,
                      listed(file.names(), 20));
      ColumnPlan& plan = plans[*place];
      if (plan.kind.value_or(kind) != kind)
        fail("column {} may be in only one of --text, --numbers and --ignored", in_quotes(plan.name));
      plan.kind = kind;
    }
  };
  choose(options.text, Kind::text, "--text");
  choose(options.numbers, Kind::number, "--numbers");
  choose(options.ignored, Kind::ignored, "--ignored");
  if (label.kind == Kind::ignored)
    fail("column {} is the label, and --ignored names it", in_quotes(label.name));
  std::erase_if(plans, [](const ColumnPlan& plan) {
    return is_unnamed(plan.name) && !plan.is_label && plan.kind.value_or(Kind::ignored) == Kind::ignored;
  });
  std::ranges::stable_partition(plans, [](const ColumnPlan& plan) { return !plan.is_label; });
  return plans;
}

/// One reading of all files.
class Pass {
 public:
  Pass(std::vector<ColumnPlan>& plans, SplitRows& rows) : plans_(plans), rows_(rows) {
    for (const ColumnPlan& plan : plans) {
      keys_.insert(name_key(plan.name));
      if (plan.kind != Kind::ignored) names_.push_back(plan.name);
    }
    // So the words of all columns together take a bounded room.
    const auto most_words =
        static_cast<std::int32_t>(std::clamp<std::size_t>((1U << 21U) / names_.size(), 256, 1U << 16U));
    for (const ColumnPlan& plan : plans) {
      if (plan.kind != Kind::ignored) studies_.emplace_back(plan, plan.is_label ? 1 << 16 : most_words);
    }
    rows_.start(names_.size());
  }

  /// False if it has changed the plans, and must be made again.
  bool read(std::span<const std::string> files, const CsvFormat& format) {
    for (const std::string& path : files) {
      CsvFile file(path, format, names_);
      for (ColumnStudy& study : studies_) study.start_file();
      const bool goes_on = read_rows(file, file.places());
      if (objection_.empty()) objection_ = file.objection();
      if (!goes_on) break;
      file_notes_.push_back(file.note() + unread_columns(file));
      if (std::string warning = file.warning(); !warning.empty()) warnings_.push_back(std::move(warning));
    }
    if (mark_mixed_columns()) return false;
    if (!objection_.empty()) throw IoError(objection_);
    return true;
  }

  LearnedColumns conclude() {
    for (const std::string& warning : warnings_) log(LogLevel::warning, "{}", warning);
    LearnedColumns learned{.file_notes = std::move(file_notes_)};
    std::size_t cell = 0;
    for (const ColumnPlan& plan : plans_) {
      Finding& finding = plan.is_label ? learned.label : learned.inputs.emplace_back();
      if (plan.kind == Kind::ignored) {
        finding.column = {.name = plan.name, .kind = Kind::ignored};
      } else {
        finding = studies_[cell].conclude();
        finding.code.cell = cell++;
      }
    }
    return learned;
  }

 private:
  /// False if it stops for a doubt. Looking only as the rows double finds several doubts at a time, and keeps
  /// all passes that are given up shorter than two whole ones.
  bool read_rows(CsvFile& file, const std::vector<std::size_t>& places) {
    std::vector<std::size_t> numeric_places;
    for (std::size_t cell = 0; cell < places.size(); ++cell) {
      if (!studies_[cell].is_text()) numeric_places.push_back(places[cell]);
    }
    file.expect_numbers_at(std::move(numeric_places));
    while (file.next_with_label(places.back())) {
      const auto [cells, is_held_out] = rows_.append();
      for (std::size_t cell = 0; cell < cells.size(); ++cell)
        cells[cell] = studies_[cell].read(file, places[cell], is_held_out);
      if (rows_.size() < next_look_) continue;
      next_look_ *= 2;
      if (!objection_.empty() || !file.objection().empty() ||
          std::ranges::any_of(studies_, &ColumnStudy::turned_mixed))
        return false;
    }
    return true;
  }

  bool mark_mixed_columns() {
    auto study = studies_.begin();
    for (ColumnPlan& plan : plans_) {
      if (plan.kind != Kind::ignored && (study++)->turned_mixed()) plan.is_mixed = true;
    }
    return std::ranges::any_of(studies_, &ColumnStudy::turned_mixed);
  }

  std::string unread_columns(const CsvFile& file) {
    std::vector<std::string> extra;
    std::int64_t unnamed = 0;
    for (const std::string& name : file.names()) {
      if (keys_.contains(name_key(name))) continue;
      if (is_unnamed(name)) {
        ++unnamed;
      } else {
        extra.push_back(name);
      }
    }
    if (!extra.empty())
      warnings_.push_back(
          fmt::format("{}: leaving out {}, which the first file lacks", file.path(), listed(extra)));
    return (unnamed > 0 ? ", leaving out " + counted(unnamed, "unnamed column") : "") +
           (extra.empty() ? "" : ", leaving out " + listed(extra));
  }

  std::vector<ColumnPlan>& plans_;
  SplitRows& rows_;
  std::set<std::string> keys_;
  /// Of the columns that are read, in the order of their cells.
  std::vector<std::string> names_;
  std::vector<ColumnStudy> studies_;
  std::int64_t next_look_ = 4096;
  std::string objection_;
  std::vector<std::string> file_notes_;
  std::vector<std::string> warnings_;
};

}  // namespace

LearnedColumns learn_columns(std::span<const std::string> files, const CsvOptions& options, SplitRows& rows) {
  std::vector<ColumnPlan> plans = plan_columns(files[0], options);
  while (true) {
    Pass pass(plans, rows);
    if (pass.read(files, options.format) && rows.settle(files)) return pass.conclude();
  }
}

}  // namespace gradwire::csv
