#include "cluster/stall.hpp"

#include <fmt/core.h>

#include "base/settings.hpp"

namespace gradwire {

void Stall::restart(Instant now) {
  unchanged_since_ = now;
  waited_ = {};
  next_warning_ = config_.peer_timeout;
}

bool Stall::note(const Activity& activity, Instant now) {
  if (activity.started != started_ || activity.steps != steps_) {
    started_ = activity.started;
    steps_ = activity.steps;
    restart(now);
  }
  const bool in_call = activity.started != activity.finished;
  waited_ = in_call ? now - unchanged_since_ : Duration{};
  return in_call;
}

std::optional<Fault> Stall::judge(const std::function<std::string()>& explain,
                                  std::vector<std::string>& warnings) {
  if (waited_ >= config_.stall_timeout) {
    return Fault{.kind = Fault::Kind::timeout,
                 .message = fmt::format("{}. If that is to be expected, raise {}", explain(),
                                        name_of(Setting::stall_timeout))};
  }
  if (waited_ >= next_warning_) {
    next_warning_ = 2 * waited_;
    warnings.push_back(explain());
  }
  return std::nullopt;
}

std::string explain_nccl(Activity::Awaited awaited, const std::string& call_elsewhere) {
  const bool is_joining = awaited == Activity::Awaited::nccl_joining;
  const std::string advice =
      !call_elsewhere.empty()
          ? fmt::format(
                "This rank also waits in {} on another communicator; finish one's calls before making "
                "the other's",
                call_elsewhere)
      : is_joining ? "It chooses its own interface, unless NCCL_SOCKET_IFNAME names one"
                   : "NCCL_DEBUG=INFO shows what it is doing";
  return fmt::format(", which all ranks have made, for NCCL to {}. {}",
                     is_joining ? "connect them" : "finish it", advice);
}

}  // namespace gradwire
