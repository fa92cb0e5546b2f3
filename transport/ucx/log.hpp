#pragma once

#include <ucs/type/status.h>

#include <string>

namespace gradwire::ucx {

/// From now on UCX's messages go to gradwire's log, not to stdout. One with UCX_LOG_FILE set keeps that file.
void adopt_log();

/// While it lives, UCX's complaints on this thread are logged only for debugging: they are expected, or end
/// up in an error of ours.
class Complaints {
 public:
  Complaints();
  Complaints(const Complaints&) = delete;
  Complaints& operator=(const Complaints&) = delete;
  ~Complaints();

  void add(const std::string& text);

  /// The status in words, with the first complaint, which tends to name the cause.
  [[nodiscard]] std::string explain(ucs_status_t status) const;

 private:
  Complaints* outer_;
  std::string first_;
};

}  // namespace gradwire::ucx
