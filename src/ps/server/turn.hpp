#pragma once

#include <algorithm>
#include <span>

namespace gradwire::ps {

/// Who uses a block of a dense shard.
struct BlockUsers {
  int readers = 0;
  int writers = 0;
};

/// One order's place in the queue for some blocks. Weights are sent from where they lie, so they must keep
/// still until they have left. A writer goes before later readers, and a reader waits for no other client.
class Turn {
 public:
  enum class Access : bool { read, write };

  Turn(std::span<BlockUsers> blocks, Access access) : blocks_(blocks), access_(access) {
    if (access == Access::write) enter();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  ~Turn() {
    if (has_entered_) count(-1);
  }

  /// Once true, it stays so.
  bool has_come() {
    if (access_ == Access::write) return is_free_of(&BlockUsers::readers);
    if (!has_entered_ && is_free_of(&BlockUsers::writers)) enter();
    return has_entered_;
  }

 private:
  [[nodiscard]] bool is_free_of(int BlockUsers::*users) const {
    return std::ranges::all_of(blocks_, [&](const BlockUsers& block) { return block.*users == 0; });
  }

  void enter() {
    has_entered_ = true;
    count(1);
  }

  void count(int change) {
    for (BlockUsers& block : blocks_) (access_ == Access::read ? block.readers : block.writers) += change;
  }

  std::span<BlockUsers> blocks_;
  Access access_;
  bool has_entered_ = false;
};

}  // namespace gradwire::ps
