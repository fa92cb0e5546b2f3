#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/gpu.hpp"
#include "cluster/session.hpp"
#include "collective/engine.hpp"
#include "collective/gpu/ballot.hpp"
#include "collective/gpu/ferry.hpp"
#include "collective/nccl/queue.hpp"

namespace gradwire {

/// A lane's calls on one GPU's memory. Like the engine it is polled. A call waits for its input, is
/// compared with the other ranks', and then goes to NCCL or to the engine.
///
/// It is the processor that waits for the input, and not our stream. Work that is queued behind a stream that
/// has stalled could not be taken back, and would touch the buffer after its call has failed. This way our
/// stream can always be drained, and no kernel of NCCL's holds the GPU while a peer is still computing.
class GpuBackend {
 public:
  GpuBackend(Session& session, std::uint64_t context, const Group& group, Gpu& gpu, Engine& engine);

  // For any thread.

  [[nodiscard]] Device device() const { return gpu_.info().device; }
  /// Marks the work that is queued on `stream` so far as the call's input.
  void admit(Call& call, Stream stream);
  /// Of the oldest call.
  [[nodiscard]] Activity::Awaited awaited() const;
  /// Stops NCCL's kernels ahead of cancel(), which the thread that drives may not get to before that.
  void interrupt();
  /// Known once a call has succeeded.
  [[nodiscard]] bool uses_engine() const { return carrier_ == Carrier::engine; }
  /// As Communicator::transport has it.
  [[nodiscard]] std::string way() const;
  [[nodiscard]] TrafficStats nccl_traffic() const {
    return carrier_ == Carrier::nccl ? nccl_->traffic() : TrafficStats{};
  }

  // For the thread that drives.

  /// Whether a call may begin now. Earlier ones may still be with NCCL.
  [[nodiscard]] bool has_room() const { return stage_ == Stage::idle && (!nccl_ || nccl_->has_room()); }
  void begin(Call& call);
  /// Returns whether anything happened.
  bool progress();
  void watch(WaitSet& reasons);
  /// Lets go of the oldest call, if it has succeeded.
  bool finish_oldest();
  /// For good, and after the engine's. Afterwards nothing touches the calls or their buffers.
  void cancel() noexcept;

 private:
  /// Of the newest call. A single rank has at most a copy to make.
  enum class Stage : std::uint8_t { idle, input, agreement, payload, copy, done };
  enum class Carrier : std::uint8_t { unchosen, nccl, engine };

  bool advance_newest();
  bool await_mark();
  void copy_to_self();
  [[nodiscard]] bool needs_rehearsal() const;
  void begin_agreement();
  void end_agreement();
  bool choose_carrier();
  void hand_over();
  void drain();

  Session& session_;
  std::uint64_t context_;
  const Group& group_;
  Gpu& gpu_;
  Engine& engine_;
  std::shared_ptr<const Stream> stream_ = gpu_.make_stream(Gpu::Priority::urgent);

  std::mutex marks_mutex_;
  std::vector<std::unique_ptr<GpuEvent>> spare_marks_;

  Call* newest_ = nullptr;
  std::atomic<Stage> stage_{Stage::idle};
  std::atomic<int> calls_with_nccl_{0};
  Instant last_move_;

  std::optional<Ballot> ballot_;  // during the first call
  std::atomic<Carrier> carrier_{Carrier::unchosen};
  std::optional<nccl::Queue> nccl_;
  std::unique_ptr<Ferry> ferry_;
};

}  // namespace gradwire
