#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include <gradwire/click_log.hpp>
#include <gradwire/data.hpp>

#include "data/clicks/fields.hpp"
#include "data/clicks/files.hpp"
#include "data/clicks/formats.hpp"
#include "data/clicks/stream.hpp"

namespace gradwire {
namespace clicks {
namespace {

using Files = std::vector<storage::Path>;

constexpr Columns criteos_own{13, 26};

/// A file itself, or a folder's files of one split.
Files files_at(const storage::Path& path, std::string_view split) {
  if (!storage::is_folder(path)) return {path};
  Files files = files_of_split(path, split);
  if (files.empty()) files = files_of_split(path, "part-");  // as Hadoop and Spark name theirs
  if (files.empty())
    fail<IoError>("{} has no file whose name starts with '{}' or 'part-'", path.string(), split);
  return files;
}

/// Whether a pair, a comment or nothing at all follows the label, and no empty field comes first.
bool is_libsvm_with_tabs(std::string_view line) {
  take_word(line);
  if (line.starts_with("\t\t")) return false;
  const std::string_view word = take_word(line);
  return word.empty() || word.starts_with('#') || word.find(':') != std::string_view::npos;
}

/// Nothing for libsvm.
std::optional<Columns> columns_of(std::string_view line, std::optional<std::int64_t> numeric) {
  const std::int64_t columns = std::ranges::count(line, '\t');
  if (!numeric) {
    if (columns == 0 || is_libsvm_with_tabs(line)) return std::nullopt;
    if (columns == criteos_own.numeric + criteos_own.categorical) return criteos_own;
    fail(
        "the line has {} tab-separated fields, where Criteo's layout has 40. Say how many columns after the "
        "label are numeric, with numeric_columns",
        columns + 1);
  }
  if (*numeric >= columns) {
    fail(
        "the line has {} tab-separated columns after the label, so {} numeric ones leave none to be "
        "categorical",
        columns, *numeric);
  }
  if (columns > max_features) fail("the line has {} columns, and the limit is {}", columns, max_features);
  return Columns{*numeric, columns - *numeric};
}

/// Opens splits. The first sample that it sees decides the format of all.
class Opener {
 public:
  explicit Opener(std::optional<std::int64_t> numeric_columns) : numeric_columns_(numeric_columns) {}

  /// Parses each file's first sample, so that a file of another kind is refused before any training.
  std::shared_ptr<const DataStream> open(Files files) {
    bool has_samples = false;
    for (const storage::Path& file : files) {
      LineReader reader(file);
      const std::optional<Line> line = reader.next();
      if (!line) continue;
      has_samples = true;
      if (!parser_) choose_format(*line);
      parser_({&*line, 1});
    }
    if (!has_samples) {
      fail<IoError>("{} holds no samples{}", files[0].string(),
                    files.size() > 1 ? ", nor do the other parts" : "");
    }
    return stream_of_lines(std::move(files), parser_);
  }

  [[nodiscard]] const std::optional<Columns>& columns() const { return columns_; }

 private:
  void choose_format(const Line& line) {
    columns_ = line.place.blaming([&] { return columns_of(line.text, numeric_columns_); });
    parser_ = parse_libsvm;
    if (columns_)
      parser_ = [columns = *columns_](std::span<const Line> lines) { return parse_criteo(lines, columns); };
  }

  std::optional<std::int64_t> numeric_columns_;
  std::optional<Columns> columns_;
  Parser parser_;
};

}  // namespace
}  // namespace clicks

ClickLog open_click_log(const std::filesystem::path& path, const ClickLogOptions& options) {
  if (options.numeric_columns.value_or(0) < 0) {
    fail("open_click_log: numeric_columns is {}, and must not be negative", *options.numeric_columns);
  }
  if (options.validation.fraction != 0) {
    fail("open_click_log: no fraction of a stream can be held out; give a file to validate on");
  }
  clicks::Opener opener(options.numeric_columns);
  ClickLog log;
  log.train = opener.open(clicks::files_at(path, "train"));
  if (!options.validation.path.empty()) {
    log.test = opener.open(clicks::files_at(options.validation.path, "test"));
  } else if (storage::is_folder(path)) {
    if (clicks::Files files = clicks::files_of_split(path, "test"); !files.empty()) {
      log.test = opener.open(std::move(files));
    }
  }
  if (const auto& columns = opener.columns()) {
    log.format = ClickLog::Format::criteo;
    log.numeric_columns = columns->numeric;
    log.categorical_columns = columns->categorical;
  }
  return log;
}

}  // namespace gradwire
