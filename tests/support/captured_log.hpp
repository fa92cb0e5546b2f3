#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <gradwire/log.hpp>

/// Collects the library's messages while it lives.
class CapturedLog {
 public:
  CapturedLog() {
    gradwire::set_log_sink([this](gradwire::LogLevel, std::string_view message) {
      lines_.emplace_back(message);
      text_.append(message) += '\n';
    });
  }
  ~CapturedLog() { gradwire::set_log_sink({}); }
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;

  [[nodiscard]] const std::vector<std::string>& lines() const { return lines_; }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  // A test's own is const, and is written all the same.
  mutable std::vector<std::string> lines_;
  mutable std::string text_;
};
