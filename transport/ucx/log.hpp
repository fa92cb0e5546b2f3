#pragma once

#include <ucs/config/types.h>
#include <ucs/type/status.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace gradwire::ucx {

/// From now on UCX's messages go to gradwire's log, not to stdout. If UCX_LOG_FILE is set, they go there.
void adopt_log();

/// While it lives, UCX's errors on this thread are logged only for debugging: they end up in an error of
/// ours.
class Complaints {
 public:
  enum class Warnings : std::uint8_t { matter, are_expected };

  explicit Complaints(Warnings warnings = Warnings::matter);
  Complaints(const Complaints&) = delete;
  Complaints& operator=(const Complaints&) = delete;
  ~Complaints();

  /// Returns whether nobody else needs to hear of it.
  bool absorb(ucs_log_level_t level, std::string_view text);

  /// The status in words, with the first complaint, which tends to name the cause.
  [[nodiscard]] std::string explain(ucs_status_t status) const;

 private:
  Complaints* outer_;
  Warnings warnings_;
  std::string first_;
};

}  // namespace gradwire::ucx
