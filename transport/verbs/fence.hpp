#pragma once

#include <memory>
#include <vector>

#include "transport/transfer_queue.hpp"
#include "transport/verbs/rail.hpp"

namespace gradwire::verbs {

/// The fences of a link. A completion in host memory can overtake the writes to a GPU that it reports, but on
/// PCIe a read never overtakes earlier writes. So each rail's adapter reads a byte of the buffer, by writing
/// it to this host through a queue pair that is connected to itself. Calls throw Error.
class Fences {
 public:
  /// `rails` must outlive it, and are filled in once the link is up.
  explicit Fences(const Rails& rails) : rails_(rails) {}

  void post(Transfer& transfer) { queue_.post(transfer); }

  /// Returns whether it did anything.
  bool progress() { return !queue_.empty() && advance(); }
  [[nodiscard]] bool is_idle() const { return queue_.empty(); }

  /// Fails all fences, now and from now on.
  void break_off();

 private:
  struct Loop {
    explicit Loop(const Rail& rail);

    Path path;
    Mapping sink{1};
    MemoryRegion region;
    QueuePair pair;
  };

  bool advance();
  void issue(const Transfer& transfer);

  const Rails& rails_;
  /// Only the first is under way.
  TransferQueue queue_;
  /// One for each rail, made by the first fence: most links never need one.
  std::vector<std::unique_ptr<Loop>> loops_;
  std::size_t awaited_ = 0;
  Instant issued_at_;
};

}  // namespace gradwire::verbs
