#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/clock.hpp"

namespace gradwire::train {

/// A file of rows, which are written about once a second so that a step makes no system call.
class MetricsLog {
 public:
  explicit MetricsLog(std::filesystem::path file);

  /// Flushes, and warns if it cannot.
  ~MetricsLog();
  MetricsLog(const MetricsLog&) = delete;
  MetricsLog& operator=(const MetricsLog&) = delete;

  /// Keeps this much of the file, instead of nothing. The rest is cut off only when rows are written.
  void continue_from(std::uint64_t bytes) { bytes_ = bytes; }

  void append(std::string_view row);

  /// Writes all rows, and returns the file's length.
  std::uint64_t flush();

 private:
  void cut_off_tail();

  std::filesystem::path file_;
  /// The length of the file's part that holds whole rows of this run.
  std::uint64_t bytes_ = 0;
  bool may_have_tail_ = true;
  std::string unwritten_;
  int owner_;
  Instant flushed_at_ = Clock::now();
};

}  // namespace gradwire::train
