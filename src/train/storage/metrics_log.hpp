#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "base/errand.hpp"
#include "base/storage.hpp"
#include "train/storage/recent_rows.hpp"
#include "train/storage/writer_folder.hpp"

namespace gradwire::train {

inline constexpr const char* metrics_name = "metrics.jsonl";

/// Keeps metrics.jsonl in step with a run's rows, about once a second so that a step makes no system call.
/// On a remote store it is every ten seconds, and in the background.
///
/// It only ever appends to a file that it has made and still holds open. So once a successor has replaced
/// that, its rows go nowhere.
class MetricsLog {
 public:
  MetricsLog(const WriterFolder& writer, const RecentRows& rows);
  ~MetricsLog();
  MetricsLog(const MetricsLog&) = delete;
  MetricsLog& operator=(const MetricsLog&) = delete;

  /// Returns the rows up to a checkpoint's `step` and `bytes`, which the run goes on from. The rest stays in
  /// the file until the next flush.
  [[nodiscard]] RecentRows continue_from(std::int64_t step, std::uint64_t bytes);

  /// The usage rows of that step, among those that `continue_from` has left behind.
  [[nodiscard]] const std::string& dropped_usage() const { return dropped_usage_; }

  /// The file may have rows that the run has not, or lack some. The next flush mends it.
  void distrust_file();

  /// Whether the run's rows have changed since they were last written or read.
  [[nodiscard]] bool is_behind() const { return written_ != rows_.end() || needs_mending_; }

  void flush_if_due();

  /// Makes the file end with the run's rows, and returns its length.
  std::uint64_t flush();

 private:
  [[nodiscard]] bool can_append() const { return file_ && written_ >= rows_.start(); }
  /// False if the file has to be replaced instead.
  bool append();
  void start_sending();
  /// Whether nothing is on its way any more by then.
  bool has_sent_by(Instant deadline);
  void finish_sending();
  void stop_sending();
  void replace_file();
  void warn_of_gap(std::string_view before_what);

  const WriterFolder& writer_;
  const RecentRows& rows_;
  /// Null unless the file ends with the rows up to `written_`.
  std::unique_ptr<storage::LogFile> file_;
  /// A position in `rows_`, and the length of the file up to there.
  std::uint64_t written_;
  std::uint64_t bytes_ = 0;
  std::string dropped_usage_;
  bool needs_mending_ = false;
  bool has_warned_ = false;
  Instant due_ = Clock::now() + std::chrono::seconds{1};

  const bool is_remote_;
  /// It has `file_` to itself, and appends the rows from `written_` to `sending_end_`.
  std::optional<Errand> sending_;
  std::uint64_t sending_end_ = 0;
  std::atomic<bool> is_sending_unwanted_ = false;
};

}  // namespace gradwire::train
