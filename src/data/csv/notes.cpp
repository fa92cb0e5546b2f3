#include "data/csv/notes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "data/phrases.hpp"

namespace gradwire::csv {
namespace {

using Kind = Column::Kind;

constexpr std::size_t most_files = 4;
constexpr std::size_t most_columns = 40;
constexpr std::size_t widest_name = 32;

std::string details_of(const Finding& finding, bool is_label) {
  const Column& column = finding.column;
  std::vector<std::string> parts;
  if (column.kind == Kind::number) {
    parts.push_back(fmt::format("{}mean {:.4g}, deviation {:.4g}", is_label ? "a quantity: " : "",
                                column.mean, column.deviation));
  } else if (std::span words{column.categories}; column.kind == Kind::text) {
    if (!words.empty() && words[0].empty()) words = words.subspan(1);
    const char* noun = is_label ? "classes" : words.size() == 1 ? "category" : "categories";
    parts.push_back(
        fmt::format("{} {}{}{}", words.size(), noun, words.empty() ? "" : ": ", listed(words, 3)));
  }
  parts.insert(parts.end(), finding.remarks.begin(), finding.remarks.end());
  return fmt::format("{}", fmt::join(parts, "; "));
}

/// In the file's order. Where some must go, those stay that are most likely to surprise.
std::vector<const Finding*> choose_shown(std::span<const Finding> inputs) {
  std::vector<const Finding*> shown;
  for (const Finding& finding : inputs) shown.push_back(&finding);
  if (shown.size() <= most_columns) return shown;
  const auto count = [&](Kind kind) {
    return std::ranges::count(inputs, kind, [](const Finding& finding) { return finding.column.kind; });
  };
  const std::array counts{count(Kind::number), count(Kind::text), count(Kind::ignored)};
  std::ranges::stable_sort(shown, {}, [&](const Finding* finding) {
    return std::pair{counts.at(static_cast<std::size_t>(finding->column.kind)), finding->remarks.empty()};
  });
  shown.resize(most_columns / 2);
  std::ranges::sort(shown);
  return shown;
}

}  // namespace

void note_files(std::span<const std::string> lines, std::string_view prefix,
                std::vector<std::string>& notes) {
  const std::size_t shown = lines.size() <= most_files ? lines.size() : most_files - 1;
  for (const std::string& line : lines.first(shown)) notes.push_back(fmt::format("{}{}", prefix, line));
  if (shown < lines.size()) notes.push_back(fmt::format("and {} more files", lines.size() - shown));
}

void note_columns(std::span<const Finding> inputs, const Finding& label, std::vector<std::string>& notes) {
  constexpr std::array kind_names{"number", "text", "ignored"};
  const std::vector<const Finding*> shown = choose_shown(inputs);
  std::size_t width = printable(label.column.name).size();
  for (const Finding* finding : shown) width = std::max(width, printable(finding->column.name).size());
  const auto add = [&](const Finding& finding, std::string_view kind) {
    std::string line =
        fmt::format("  {:{}}  {:7}  {}", printable(finding.column.name), std::min(width, widest_name), kind,
                    details_of(finding, &finding == &label));
    line.erase(line.find_last_not_of(' ') + 1);
    notes.push_back(std::move(line));
  };

  std::array<std::int64_t, kind_names.size()> others{};
  for (const Finding& finding : inputs) {
    const auto kind = static_cast<std::size_t>(finding.column.kind);
    if (std::ranges::binary_search(shown, &finding)) {
      add(finding, kind_names.at(kind));
    } else {
      ++others.at(kind);
    }
  }
  if (shown.size() < inputs.size()) {
    notes.push_back(fmt::format("  and {} more columns: {} of numbers, {} of text, {} ignored",
                                inputs.size() - shown.size(), others[0], others[1], others[2]));
  }
  add(label, "label");
}

}  // namespace gradwire::csv
