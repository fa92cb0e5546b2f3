#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gradwire::train {

/// The step of the row that `rows` begins with, if it is one of metrics.jsonl.
std::optional<std::int64_t> step_of(std::string_view rows);

/// The end of a run's metrics, from which any rank can complete the file that another has left.
///
/// It begins with the first row of a step, so it joins a file by step, whatever else that has or lacks.
/// Positions count bytes from an arbitrary start, and mean nothing in a file.
class RecentRows {
 public:
  /// It holds from this much, if there has been as much, to about twice this.
  static constexpr std::size_t kept_bytes = std::size_t{512} << 10U;

  RecentRows() = default;
  RecentRows(std::uint64_t start, std::string text);

  void append(std::string_view row);
  void drop_after(std::uint64_t end);

  /// Whether `later` differs only by more rows at its end, and fewer at its start.
  [[nodiscard]] bool leads_to(const RecentRows& later) const;

  [[nodiscard]] std::uint64_t start() const { return start_; }
  [[nodiscard]] std::uint64_t end() const { return start_ + text_.size(); }
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] std::string_view since(std::uint64_t position) const {
    return std::string_view{text_}.substr(position - start_);
  }

 private:
  void trim();

  std::uint64_t start_ = 0;
  std::string text_;
};

}  // namespace gradwire::train
