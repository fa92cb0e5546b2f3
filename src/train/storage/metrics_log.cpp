#include "train/storage/metrics_log.hpp"

#include <fmt/core.h>

#include <span>
#include <string>
#include <utility>

#include "base/interruption.hpp"
#include "base/log.hpp"

namespace gradwire::train {
namespace {

constexpr Duration local_interval = std::chrono::seconds{1};
constexpr Duration remote_interval = std::chrono::seconds{10};

/// Appends are not durable: after a kill or a power cut the file may end early, in half a row or in zeros.
std::string whole_rows(const storage::Path& file) {
  if (!storage::exists(file)) return {};
  const auto input = storage::open_file(file);
  std::string rows(input->size(), '\0');
  input->read(0, std::as_writable_bytes(std::span{rows}));
  rows.resize(rows.rfind('\n', rows.find('\0')) + 1);
  return rows;
}

std::string usage_among(std::string_view rows, std::int64_t step) {
  const std::string opening = fmt::format(R"({{"step":{},"usage":)", step);
  std::string usage;
  while (!rows.empty()) {
    const std::string_view row = rows.substr(0, rows.find('\n') + 1);
    if (row.starts_with(opening)) usage += row;
    rows.remove_prefix(row.size());
  }
  return usage;
}

/// Cuts `rows` off before the first of `step` or later, and returns the last step that remains, or zero.
std::int64_t cut_before(std::int64_t step, std::string& rows) {
  std::int64_t last = 0;
  for (std::size_t row = 0; row < rows.size(); row = rows.find('\n', row) + 1) {
    const std::int64_t next = step_of(std::string_view{rows}.substr(row)).value_or(last);
    if (next >= step) {
      rows.resize(row);
      break;
    }
    last = next;
  }
  return last;
}

}  // namespace

MetricsLog::MetricsLog(const WriterFolder& writer, const RecentRows& rows)
    : writer_(writer), rows_(rows), written_(rows.end()), is_remote_(storage::is_remote(writer.run())) {}

MetricsLog::~MetricsLog() { stop_sending(); }

RecentRows MetricsLog::continue_from(std::int64_t step, std::uint64_t bytes) {
  stop_sending();
  std::string text = whole_rows(writer_.run() / metrics_name);
  const std::size_t saved = std::string_view{text}.substr(0, bytes).rfind('\n') + 1;
  dropped_usage_ = usage_among(std::string_view{text}.substr(saved), step);
  text.resize(saved);
  cut_before(step + 1, text);  // the length is that of another file, if rows were lost or edited since
  RecentRows rows(0, std::move(text));
  if (rows.end() < bytes) warn_of_gap("the checkpoint");
  file_.reset();
  written_ = bytes_ = rows.end();
  return rows;
}

void MetricsLog::distrust_file() {
  stop_sending();
  file_.reset();
  needs_mending_ = true;
}

void MetricsLog::flush_if_due() {
  constexpr std::uint64_t most_unwritten_bytes = RecentRows::kept_bytes / 8;
  const Instant now = Clock::now();
  if (!has_sent_by(now)) {
    // Training goes on for as long as the rows that a failure would need are kept.
    if (rows_.end() < written_ + RecentRows::kept_bytes / 4 * 3) return;
    finish_sending();
  }
  if (rows_.end() < written_ + most_unwritten_bytes && now < due_) return;
  if (is_remote_ && can_append()) return start_sending();
  flush();
}

std::uint64_t MetricsLog::flush() {
  finish_sending();
  if (file_ && !is_behind()) return bytes_;
  if (!can_append() || !append()) replace_file();
  written_ = rows_.end();
  needs_mending_ = false;
  due_ = Clock::now() + (is_remote_ ? remote_interval : local_interval);
  return bytes_;
}

bool MetricsLog::append() {
  auto file = std::move(file_);  // an append that fails can leave half a row
  try {
    file->append(rows_.since(written_));
  } catch (const IoError&) {
    if (is_remote_) return false;  // which may be unable to append at all, as with erasure coding
    throw;
  }
  file_ = std::move(file);
  bytes_ += rows_.end() - written_;
  return true;
}

void MetricsLog::start_sending() {
  due_ = Clock::now() + remote_interval;
  sending_end_ = rows_.end();
  is_sending_unwanted_ = false;
  sending_.emplace("gw-metrics", [this, text = std::string(rows_.since(written_))] {
    const InterruptionScope scope([this] { return is_sending_unwanted_.load(); });
    file_->append(text);
  });
}

bool MetricsLog::has_sent_by(Instant deadline) {
  if (!sending_) return true;
  try {
    if (!sending_->ends_by(deadline)) return false;
    bytes_ += sending_end_ - written_;
    written_ = sending_end_;
  } catch (const std::exception& error) {
    log(LogLevel::debug, "the next flush replaces the file: {}", error.what());
    file_.reset();
  }
  sending_.reset();
  return true;
}

void MetricsLog::finish_sending() {
  while (!has_sent_by(Clock::now() + interruption_poll)) {
    if (is_interrupted())
      fail<Cancelled>("cannot write {}: interrupted", (writer_.run() / metrics_name).string());
  }
}

void MetricsLog::stop_sending() {
  is_sending_unwanted_ = true;
  while (!has_sent_by(Clock::now() + interruption_poll)) {
  }
}

void MetricsLog::replace_file() {
  file_.reset();
  std::string rows;
  if (const std::int64_t first = step_of(rows_.text()).value_or(0); first > 1) {
    rows = whole_rows(writer_.run() / metrics_name);
    if (cut_before(first, rows) + 1 < first) warn_of_gap(fmt::format("step {}", first));
  }
  rows += rows_.text();

  std::unique_ptr<storage::LogFile> file;
  writer_.write(metrics_name, [&](const storage::Path& draft) {
    storage::write_file(draft, rows);
    file = storage::open_log(draft);
  });
  file_ = std::move(file);
  bytes_ = rows.size();
}

void MetricsLog::warn_of_gap(std::string_view before_what) {
  if (std::exchange(has_warned_, true)) return;
  log(LogLevel::warning, "{} lacks some rows from before {}", (writer_.run() / metrics_name).string(),
      before_what);
}

}  // namespace gradwire::train
