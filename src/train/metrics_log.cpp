#include "train/metrics_log.hpp"

#include <unistd.h>

#include <algorithm>
#include <exception>
#include <span>
#include <utility>

#include "base/log.hpp"
#include "base/storage.hpp"

namespace gradwire::train {

MetricsLog::MetricsLog(std::filesystem::path file) : file_(std::move(file)), owner_(getpid()) {}

MetricsLog::~MetricsLog() {
  if (getpid() != owner_) return;  // a forked child must not write its parent's rows
  try {
    flush();
  } catch (const std::exception& error) {
    log(LogLevel::warning, "the last rows of metrics are lost: {}", error.what());
  }
}

void MetricsLog::append(std::string_view row) {
  constexpr std::chrono::seconds interval{1};
  unwritten_ += row;
  if (Clock::now() - flushed_at_ >= interval) flush();
}

std::uint64_t MetricsLog::flush() {
  if (unwritten_.empty()) return bytes_;
  if (may_have_tail_) cut_off_tail();
  may_have_tail_ = true;  // an append that fails can leave half a row
  storage::append_file(file_, unwritten_);
  may_have_tail_ = false;
  bytes_ += unwritten_.size();
  unwritten_.clear();
  flushed_at_ = Clock::now();
  return bytes_;
}

void MetricsLog::cut_off_tail() {
  std::string rows;
  if (storage::exists(file_)) {
    const auto input = storage::open_file(file_);
    rows.resize(std::min(bytes_, input->size()));
    input->read(0, std::as_writable_bytes(std::span{rows}));
  }
  // Appends are not durable: after a power cut the file may end early, or in zeros.
  const std::size_t last_line_end = rows.rfind('\n', rows.find('\0'));
  rows.resize(last_line_end == std::string::npos ? 0 : last_line_end + 1);
  if (rows.size() < bytes_)
    log(LogLevel::warning, "{} lacks some rows from before the checkpoint", file_.string());
  storage::write_file(file_, rows);
  bytes_ = rows.size();
}

}  // namespace gradwire::train
