#include "data/csv/open_csv.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/memory_room.hpp"
#include "data/csv/file_sets.hpp"
#include "data/csv/learning.hpp"
#include "data/csv/notes.hpp"
#include "data/csv/row_encoder.hpp"
#include "data/file_tree.hpp"
#include "data/hold_out.hpp"
#include "data/phrases.hpp"

namespace gradwire {
namespace csv {
namespace {

using Files = std::span<const std::string>;
using Kind = Column::Kind;

/// Returns a line for each file.
std::vector<std::string> encode_files(Files files, RowEncoder& encoder, SplitRows& rows) {
  std::vector<std::string> lines;
  do {
    lines.clear();
    rows.start(encoder.width());
    for (const std::string& file : files) {
      encoder.open(file);
      while (encoder.next()) encoder.encode(rows.append().cells);
      lines.push_back(encoder.file().note());
      if (const std::string warning = encoder.file().warning(); !warning.empty())
        log(LogLevel::warning, "{}", warning);
    }
  } while (!rows.settle(files));
  encoder.warn_of_unseen_categories();
  return lines;
}

class Opener {
 public:
  Opener(const CsvOptions& options, std::uint64_t memory_bytes)
      : options_(options), memory_bytes_(memory_bytes) {}

  CsvSplits open(const std::vector<std::filesystem::path>& paths) {
    const Validation& validation = options_.validation;
    FileSets files = find_file_sets(paths);
    if (validation.fraction > 0 || !validation.path.empty())
      std::ranges::move(std::exchange(files.test, {}), std::back_inserter(files.unused));
    if (!validation.path.empty()) choose_validation_files(files);
    require_apart(files.train, files.test);

    read_training_files(files.train);
    if (!files.test.empty() && validation.path.empty() && !has_label(files.test[0])) {
      splits_.notes.push_back(fmt::format("not validating on {}, which has no label", files.test[0]));
    } else if (!files.test.empty()) {
      read_test_files(files.test);
    }
    note_files(files.unused, "not reading ", splits_.notes);
    note_columns(inputs_, label_, splits_.notes);
    splits_.input = {splits_.columns.numbers()};
    splits_.classes = std::ssize(splits_.columns.label.categories);
    return std::move(splits_);
  }

 private:
  void choose_validation_files(FileSets& files) const {
    FileSets found = find_file_sets({&options_.validation.path, 1});
    files.test = std::move(found.test.empty() ? found.train : found.test);
    std::erase_if(files.unused, [&](const std::string& file) {
      return std::ranges::any_of(files.test,
                                 [&](const std::string& test) { return storage::are_same(file, test); });
    });
  }

  void read_training_files(Files files) {
    SplitRows rows(options_.validation.fraction, options_.validation.seed, memory_bytes_);
    const auto maker =
        std::make_shared<const BatchMaker>(options_.columns ? read_known(files, rows) : learn(files, rows));
    splits_.train = keep(std::move(rows.kept()), maker);
    if (rows.held_out().size() > 0) splits_.test = keep(std::move(rows.held_out()), maker);
  }

  BatchMaker read_known(Files files, SplitRows& rows) {
    splits_.columns = *options_.columns;
    RowEncoder encoder(splits_.columns, options_.format, /*with_label=*/true);
    note_files(encode_files(files, encoder, rows), "", splits_.notes);
    for (const Column& column : splits_.columns.inputs) inputs_.push_back({column});
    label_ = {splits_.columns.label};
    return encoder.batch_maker();
  }

  BatchMaker learn(Files files, SplitRows& rows) {
    if (options_.label.empty()) fail("{} is a CSV file: name the column to predict with --label", files[0]);
    LearnedColumns learned = learn_columns(files, options_, rows);
    note_files(learned.file_notes, "", splits_.notes);
    inputs_ = std::move(learned.inputs);
    label_ = std::move(learned.label);
    splits_.columns = {.label = label_.column, .missing = options_.format.missing};
    std::map<std::string, Finding*> by_name;
    for (Finding& input : inputs_) by_name.emplace(name_key(input.column.name), &input);
    std::vector<CellCode> codes;
    for (const auto& [key, input] : by_name) {
      splits_.columns.inputs.push_back(input->column);
      if (input->column.kind != Kind::ignored) codes.push_back(std::move(input->code));
    }
    if (codes.empty()) refuse_lack_of_inputs(files[0]);
    return {splits_.columns, std::move(codes), std::move(label_.code)};
  }

  [[noreturn]] void refuse_lack_of_inputs(const std::string& file) const {
    std::vector<std::string> lines;
    note_columns(inputs_, label_, lines);
    fail<IoError>("{} has no column to learn from, besides the label:\n{}", file, fmt::join(lines, "\n"));
  }

  /// A competition's test file has none.
  [[nodiscard]] bool has_label(const std::string& file) const {
    std::vector<std::string> names;
    for (const Column& column : splits_.columns.inputs) {
      if (column.kind != Kind::ignored) names.push_back(column.name);
    }
    CsvFile rows(file, options_.format, names);
    const std::optional<std::size_t> place = rows.find(splits_.columns.label.name);
    return place && rows.next_with_label(*place);
  }

  void read_test_files(Files files) {
    SplitRows rows(0, 0, memory_bytes_);
    RowEncoder encoder(splits_.columns, options_.format, /*with_label=*/true);
    note_files(encode_files(files, encoder, rows), "validating on ", splits_.notes);
    splits_.test = keep(std::move(rows.kept()), std::make_shared<const BatchMaker>(encoder.batch_maker()));
  }

  std::shared_ptr<const Dataset> keep(RowStore rows, std::shared_ptr<const BatchMaker> maker) {
    if (rows.spilled_bytes() > 0) {
      splits_.notes.push_back(fmt::format("keeping {} MiB of rows in a temporary file in {}",
                                          rows.spilled_bytes() >> 20U, rows.folder()));
    }
    return dataset_of(std::move(rows), std::move(maker));
  }

  const CsvOptions& options_;
  std::uint64_t memory_bytes_;
  CsvSplits splits_;
  std::vector<Finding> inputs_;
  Finding label_;
};

}  // namespace

CsvSplits open_within(const std::vector<std::filesystem::path>& paths, const CsvOptions& options,
                      std::uint64_t memory_bytes) {
  if (paths.empty()) fail("open_csv: there are no paths");
  check_validation("open_csv", options.validation);
  return Opener(options, memory_bytes).open(paths);
}

}  // namespace csv

CsvSplits open_csv(const std::vector<std::filesystem::path>& paths, const CsvOptions& options) {
  // Every rank of a host takes as much, and the system caches the file in whatever is left.
  constexpr std::uint64_t most_bytes = 128 << 20;
  return csv::open_within(paths, options, std::min(most_bytes, memory_room().bytes / 16));
}

}  // namespace gradwire
