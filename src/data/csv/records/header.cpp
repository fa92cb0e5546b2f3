#include "data/csv/records/header.hpp"

#include <algorithm>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/edit_distance.hpp"
#include "data/csv/records.hpp"
#include "data/csv/records/splitter.hpp"
#include "data/phrases.hpp"
#include "data/unicode.hpp"

namespace gradwire::csv {
namespace {

/// In the order of preference, which matters only to a file of one column.
constexpr std::string_view usual_delimiters = ",;\t|";

// How far the header is looked for.
constexpr std::int64_t max_lines_searched = 100;
constexpr std::uint64_t max_bytes_searched = std::uint64_t{1} << 20U;

/// One way to read a line near the top: with one of the delimiters.
struct Candidate {
  Lines::Position start;
  char delimiter = ',';
  std::size_t width = 0;
  /// Fields that are not empty, and those of them that do not look like numbers.
  std::size_t filled = 0;
  std::size_t words = 0;
  /// How many of the expected names it has.
  std::size_t matches = 0;
  bool comment = false;
  /// Whether it has several fields, and so many has the row after it.
  bool fits_next = false;

  [[nodiscard]] std::int64_t line() const { return start.lines_before + 1; }
};

/// A line that is no row with one of the delimiters.
struct Fault {
  std::int64_t line = 0;
  char delimiter = ',';
  std::string message;
};

bool looks_like_number(std::string_view field) {
  return field.find_first_not_of("0123456789+-.,eE") == std::string_view::npos &&
         field.find_first_of("0123456789") != std::string_view::npos;
}

class Search {
 public:
  Search(Lines& lines, const CsvFormat& format, std::span<const std::string> expected)
      : lines_(lines), format_(format), expected_(expected) {
    for (const std::string& name : expected) last_seen_.emplace(name_key(name), 0);
  }

  Header run() {
    check_format();
    lines_.remember(true);
    const std::string delimiters = read_preamble();
    const Lines::Position top = lines_.position();
    for (const char delimiter : delimiters) {
      lines_.return_to(top);
      survey(delimiter);
    }
    if (candidates_.empty()) refuse_for_lack_of_rows();

    const Candidate* chosen = expected_.empty() ? &likeliest() : first_match();
    if (chosen == nullptr) refuse_for_lack_of_names();
    require_one_delimiter(*chosen);
    if (!format_.header_line) require_no_data_above(*chosen);
    Header header{names_of(*chosen), chosen->line(), chosen->delimiter};
    require_distinct(header);
    lines_.remember(false);
    return header;
  }

 private:
  void check_format() const {
    if (format_.header_line.value_or(1) < 1) {
      fail<IoError>("{}: --header-line is {}, and lines count from 1", lines_.file().string(),
                    *format_.header_line);
    }
    const char delimiter = format_.delimiter.value_or(',');
    if (!can_delimit(delimiter)) {
      fail<IoError>("{}: --delimiter is {}, and must be an ASCII character other than a quote or a line end",
                    lines_.file().string(), in_quotes({&delimiter, 1}));
    }
  }

  static bool can_delimit(char letter) {
    return is_plain({&letter, 1}) && letter != '"' && letter != '\n' && letter != '\r';
  }

  /// Passes Excel's line `sep=;`, and the lines above a header whose place is given. Returns the delimiters
  /// that are possible.
  std::string read_preamble() {
    std::optional<char> delimiter = format_.delimiter;
    std::string_view first = lines_.next().value_or("");
    if (first.starts_with('"')) first.remove_prefix(1);
    if (first.size() > 4 && folded(first.substr(0, 4)) == "sep=" && can_delimit(first[4])) {
      if (!delimiter) delimiter = first[4];
    } else {
      lines_.return_to({});
    }
    lines_.remember(false);
    while (lines_.number() + 1 < format_.header_line.value_or(1) && lines_.next()) continue;
    lines_.remember(true);
    return delimiter ? std::string(1, *delimiter) : std::string(usual_delimiters);
  }

  void survey(char delimiter) {
    const Lines::Position top = lines_.position();
    const std::int64_t last_line = format_.header_line.value_or(max_lines_searched);
    const std::size_t earlier = candidates_.size();
    Splitter splitter(lines_, delimiter);
    while (lines_.number() < last_line && lines_.position().offset - top.offset < max_bytes_searched) {
      const Lines::Position start = lines_.position();
      try {
        if (!splitter.advance()) break;
      } catch (const Unsplittable& error) {  // a title may have quotes anywhere
        faults_.push_back({splitter.line(), delimiter, error.what()});
        lines_.return_to(start);
        lines_.next();
        continue;
      }
      const Candidate row = described(splitter.fields(), start, delimiter);
      if (row.filled == 0) continue;
      if (candidates_.size() > earlier) {
        Candidate& above = candidates_.back();
        above.fits_next = above.filled > 1 && above.width == row.width;
      }
      candidates_.push_back(row);
    }
  }

  Candidate described(Fields fields, Lines::Position start, char delimiter) {
    Candidate row{.start = start, .delimiter = delimiter, .width = fields.size()};
    row.comment = fields[0].starts_with('#');
    ++rows_described_;
    for (std::size_t index = 0; index < fields.size(); ++index) {
      if (fields[index].empty()) continue;
      ++row.filled;
      row.words += looks_like_number(fields[index]) ? 0 : 1;
      const auto name = last_seen_.find(name_key(index == 0 ? uncommented(fields[0]) : fields[index]));
      if (name != last_seen_.end() && std::exchange(name->second, rows_described_) != rows_described_)
        ++row.matches;
    }
    return row;
  }

  /// NumPy writes a header as a comment, but a name may begin with # as well.
  [[nodiscard]] std::string_view uncommented(std::string_view name) const {
    if (!name.starts_with('#') || last_seen_.contains(name_key(name))) return name;
    const std::string_view rest = trimmed(name.substr(1));
    return last_seen_.contains(name_key(rest)) ? rest : name;
  }

  /// The first row with all the expected names, unless it is a title or a comment that mentions them.
  [[nodiscard]] const Candidate* first_match() const {
    std::vector<const Candidate*> matches;
    for (const Candidate& row : candidates_) {
      if (row.matches == last_seen_.size()) matches.push_back(&row);
    }
    if (matches.empty()) return nullptr;
    // Of the readings of one line, the one with the most names comes first.
    std::ranges::stable_sort(matches, [](const Candidate* left, const Candidate* right) {
      return std::tuple(left->line(), right->filled, right->width) <
             std::tuple(right->line(), left->filled, left->width);
    });
    const Candidate* chosen = matches.front();
    for (const Candidate* later : matches) {
      if (later->line() == chosen->line()) continue;
      const bool after_comment = chosen->comment && !later->comment && later->words == chosen->words;
      if (later->words <= chosen->words && !after_comment) continue;
      if (!chosen->comment && chosen->filled > 1 && chosen->width >= later->width) {
        lines_.fail_at(chosen->line(),
                       "this line or line {} could be the header. Say which with --header-line",
                       later->line());
      }
      chosen = later;
    }
    return chosen;
  }

  [[nodiscard]] const Candidate& likeliest() const {
    return *std::ranges::max_element(candidates_, {}, [](const Candidate& row) {
      return std::tuple(row.matches, row.fits_next, row.words, -row.line(), row.filled);
    });
  }

  void require_one_delimiter(const Candidate& header) const {
    for (const Candidate& other : candidates_) {
      if (other.line() != header.line() || other.delimiter == header.delimiter) continue;
      if (other.matches < header.matches || other.filled < 2 || (header.fits_next && !other.fits_next))
        continue;
      lines_.fail_at(header.line(), "the delimiter could be {} or {}. Say which with --delimiter",
                     in_quotes({&header.delimiter, 1}), in_quotes({&other.delimiter, 1}));
    }
  }

  /// As after sorting a file with its header. Such rows must not be lost as titles.
  void require_no_data_above(const Candidate& header) const {
    const Candidate* first = nullptr;
    for (const Candidate& row : candidates_) {
      if (row.delimiter != header.delimiter || row.line() >= header.line() || row.comment) continue;
      if (row.width != header.width || row.filled < header.filled || row.filled < 2) continue;
      const bool several = first != nullptr;
      if (!several) first = &row;
      if (several || row.words < row.filled) {
        lines_.fail_at(
            first->line(),
            "this looks like a row of data, but the header is below it. Move the header to the top, "
            "or pass --header-line {} to leave out all above it",
            header.line());
      }
    }
  }

  void require_distinct(const Header& header) const {
    std::unordered_map<std::string, std::size_t> columns;
    for (std::size_t index = 0; index < header.names.size(); ++index) {
      if (header.names[index].empty()) continue;
      const auto [known, added] = columns.emplace(name_key(header.names[index]), index);
      if (added) continue;
      lines_.fail_at(
          header.line,
          "columns {} and {} have the same name, {} and {}. Rename one, or if this line is not the "
          "header, add one or pass --header-line",
          known->second + 1, index + 1, in_quotes(header.names[known->second]),
          in_quotes(header.names[index]));
    }
  }

  std::vector<std::string> names_of(const Candidate& row) {
    lines_.return_to(row.start);
    Splitter splitter(lines_, row.delimiter);
    splitter.advance();
    const Fields fields = without_padding(splitter.fields());
    std::vector<std::string> names(fields.begin(), fields.end());
    names[0] = uncommented(fields[0]);
    return names;
  }

  [[noreturn]] void refuse_for_lack_of_rows() {
    if (!faults_.empty()) throw IoError(faults_.front().message);
    if (format_.header_line)
      lines_.fail_at(*format_.header_line, "--header-line names this line, and there is no header on it");
    if (!lines_.next()) fail<IoError>("{}: the file is empty", lines_.file().string());
    lines_.fail_at(1, "the first {} lines are empty. Say where the header is with --header-line",
                   lines_.number() - 1);
  }

  [[noreturn]] void refuse_for_lack_of_names() {
    const Candidate& row = likeliest();
    for (const Fault& fault : faults_) {  // one of them may be the header
      const bool above = fault.delimiter == row.delimiter && fault.line + 1 == row.line() &&
                         row.matches == 0 && row.words < row.filled;
      if (above || (fault.line == row.line() && row.filled == 1)) throw IoError(fault.message);
    }
    const std::vector<std::string> names = names_of(row);
    for (const std::string& name : names) {
      if (!name.empty()) last_seen_.erase(name_key(name));
    }
    std::vector<std::string> absent;
    for (const std::string& name : expected_) {
      if (last_seen_.erase(name_key(name)) > 0) absent.push_back(name);
    }
    lines_.fail_at(row.line(), "there is no column {}. {} {}. {}", listed(absent, 10),
                   format_.header_line ? "The header has" : "This line is the likeliest header, and has",
                   listed(names, 20), advice(row, names, absent.front()));
  }

  [[nodiscard]] std::string advice(const Candidate& row, std::span<const std::string> names,
                                   const std::string& absent) const {
    if (row.filled == 1) return "That is a single name: pass --delimiter, or --header-line";
    if (row.matches == 0 && row.words < row.filled && !format_.header_line)
      return "If that is data, add a line of names above it, or say where one is with --header-line";
    constexpr std::size_t max_compared = 256;
    const std::string key = name_key(absent).substr(0, max_compared);
    std::unordered_set<std::string> taken{""};
    for (const std::string& name : expected_) taken.insert(name_key(name));
    std::string advice;
    std::size_t least = std::string::npos;
    for (const std::string& name : names) {
      if (taken.contains(name_key(name))) continue;
      const std::size_t distance = edit_distance(key, name_key(name).substr(0, max_compared));
      if (distance >= least) continue;
      least = distance;
      advice = fmt::format("The nearest to {} is {}. ", in_quotes(absent), in_quotes(name));
    }
    return advice + "If the header is on another line, pass --header-line";
  }

  Lines& lines_;
  const CsvFormat& format_;
  std::span<const std::string> expected_;
  /// For the key of each expected name, the last row that had it, so that none counts twice.
  std::unordered_map<std::string, std::size_t> last_seen_;
  std::size_t rows_described_ = 0;
  /// By delimiter, and then by line.
  std::vector<Candidate> candidates_;
  std::vector<Fault> faults_;
};

}  // namespace

Header read_header(Lines& lines, const CsvFormat& format, std::span<const std::string> expected) {
  return Search(lines, format, expected).run();
}

}  // namespace gradwire::csv
