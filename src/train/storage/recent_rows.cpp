#include "train/storage/recent_rows.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

namespace gradwire::train {
namespace {

/// Where the row begins that has this byte.
std::size_t row_at(std::string_view rows, std::size_t byte) { return rows.substr(0, byte).rfind('\n') + 1; }

}  // namespace

std::optional<std::int64_t> step_of(std::string_view rows) {
  constexpr std::string_view opening = R"({"step":)";
  if (!rows.starts_with(opening)) return std::nullopt;
  std::int64_t step = 0;
  const auto result = std::from_chars(rows.data() + opening.size(), rows.data() + rows.size(), step);
  return result.ec == std::errc{} ? std::optional(step) : std::nullopt;
}

RecentRows::RecentRows(std::uint64_t start, std::string text) : start_(start), text_(std::move(text)) {
  trim();
  text_.shrink_to_fit();
}

void RecentRows::append(std::string_view row) {
  text_ += row;
  trim();
}

void RecentRows::drop_after(std::uint64_t end) {
  text_.resize(std::clamp(end, start_, this->end()) - start_);
}

bool RecentRows::leads_to(const RecentRows& later) const {
  const std::uint64_t shared = std::max(start_, later.start_);
  return shared <= end() && end() <= later.end() && later.since(shared).starts_with(since(shared));
}

void RecentRows::trim() {
  if (text_.size() <= 2 * kept_bytes) return;
  const std::string_view rows = text_;
  std::size_t cut = row_at(rows, rows.size() - kept_bytes);
  while (cut > 0 && step_of(rows.substr(row_at(rows, cut - 1))) == step_of(rows.substr(cut)))
    cut = row_at(rows, cut - 1);
  text_.erase(0, cut);
  start_ += cut;
}

}  // namespace gradwire::train
