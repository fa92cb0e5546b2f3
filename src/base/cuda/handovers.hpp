#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "base/cuda/event.hpp"

namespace gradwire::cuda {

/// Makes a block safe to reuse on its own stream when it was let go on another, where work may still use it.
///
/// The block's stream may have been destroyed by then. So it is held back only when it next allocates.
class Handovers {
 public:
  explicit Handovers(const Context& context) : context_(context) {}

  /// Before the block goes back to the cache.
  void note(Stream last_user, Stream home) {
    const std::scoped_lock lock(mutex_);
    Handover& handover = handovers_.try_emplace({home.handle, last_user.handle}, context_).first->second;
    handover.last_use.record(last_user);
    if (!std::exchange(handover.is_due, true)) ++due_;
  }

  /// After a block has been taken for `home`.
  void honour(Stream home) {
    if (due_ == 0) return;
    const std::scoped_lock lock(mutex_);
    auto entry = handovers_.lower_bound({home.handle, nullptr});
    for (; entry != handovers_.end() && entry->first.first == home.handle; ++entry) {
      Handover& handover = entry->second;
      if (!handover.is_due) continue;
      handover.last_use.hold_back(home);
      handover.is_due = false;
      --due_;
    }
  }

 private:
  struct Handover {
    explicit Handover(const Context& context) : last_use(context) {}

    Event last_use;
    bool is_due = false;
  };

  const Context& context_;
  std::mutex mutex_;
  /// By the block's stream, and then the other.
  std::map<std::pair<void*, void*>, Handover> handovers_;
  std::atomic<int> due_ = 0;
};

}  // namespace gradwire::cuda
