#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/gpu.hpp"
#include "collective/engine.hpp"
#include "collective/nccl/launcher.hpp"
#include "collective/session_links.hpp"

namespace gradwire::nccl {

/// Takes calls that all ranks have agreed on through NCCL, several at a time. It is polled, and makes NCCL's
/// communicator for the first.
///
/// A kernel that NCCL aborts stops waiting for its input but still passes its output on, so a peer's kernel
/// can end well with wrong values. A call therefore succeeds only when all ranks have confirmed that theirs
/// ended undisturbed. That runs on links of its own, since the next calls are being compared meanwhile.
class Queue {
 public:
  Queue(const Library& library, Session& session, std::uint64_t context, const Group& group, Gpu& gpu,
        std::shared_ptr<const Stream> stream);

  [[nodiscard]] bool empty() const { return oldest_ == pushed_; }
  [[nodiscard]] bool has_room() const { return pushed_ - oldest_ < entries_.size(); }
  void push(Call& call);

  /// Returns whether anything happened.
  bool progress();
  /// Of the links alone.
  void watch(WaitSet& reasons) { side_.watch(reasons); }

  /// The oldest call if it has succeeded, or null.
  Call* pop_finished();

  /// These four are safe from any thread, and never block. The last aborts NCCL, ahead of cancel().
  [[nodiscard]] TrafficStats traffic() const { return {sent_bytes_, received_bytes_}; }
  [[nodiscard]] bool is_joining() const { return !launcher_->has_launched(); }
  [[nodiscard]] bool is_confirming() const { return completed_ > oldest_; }
  void interrupt() { launcher_->interrupt(); }

  /// For good. Afterwards NCCL adds nothing to the stream, and its kernels there stop by themselves.
  void cancel();

 private:
  struct Entry {
    Call* call = nullptr;
    TrafficStats traffic;
  };

  bool join();
  bool mark_launched();
  bool confirm();
  void postpone(const Failure& failure);

  Call& at(std::size_t index) { return *entries_.at(index % entries_.size()).call; }

  const Library& library_;
  Session& session_;
  const Group& group_;
  Gpu& gpu_;
  std::shared_ptr<const Stream> stream_;
  std::optional<Id> id_;
  bool has_joined_ = false;
  std::shared_ptr<Launcher> launcher_;
  SessionLinks side_links_;
  Engine side_;
  Job job_;  // kept for its room
  std::atomic<std::uint64_t> sent_bytes_{0};
  std::atomic<std::uint64_t> received_bytes_{0};

  // A call passes these marks from the last to the first.
  std::array<Entry, Launcher::capacity> entries_;
  std::atomic<std::size_t> oldest_{0};
  std::atomic<std::size_t> completed_{0};  // on this GPU; at most one such call is not yet confirmed
  std::size_t marked_ = 0;
  std::size_t pushed_ = 0;

  std::string failure_;
  Instant failure_due_;
};

}  // namespace gradwire::nccl
