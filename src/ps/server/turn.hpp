#pragma once

#include <algorithm>
#include <span>
#include <vector>

namespace gradwire::ps {

class Turn;

/// The orders that use a block of a dense shard or wait for it, oldest first.
using BlockQueue = std::vector<const Turn*>;

/// One order's place in the queues of some blocks. Weights are sent from where they lie, and updated as a
/// payload arrives, so either takes a while. Readers share a block, a writer has it alone, and nobody is
/// overtaken.
class Turn {
 public:
  enum class Access : bool { read, write };

  Turn(std::span<BlockQueue> blocks, Access access) : blocks_(blocks), access_(access) {
    for (BlockQueue& queue : blocks_) queue.push_back(this);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  ~Turn() {
    for (BlockQueue& queue : blocks_) std::erase(queue, this);
  }

  /// Once true, it stays so.
  [[nodiscard]] bool has_come() const {
    const auto can_share = [this](const Turn* other) {
      return access_ == Access::read && other->access_ == Access::read;
    };
    return std::ranges::all_of(blocks_, [&](const BlockQueue& queue) {
      return std::all_of(queue.begin(), std::ranges::find(queue, this), can_share);
    });
  }

 private:
  std::span<BlockQueue> blocks_;
  Access access_;
};

}  // namespace gradwire::ps
