#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "base/gpu.hpp"
#include "cluster/session.hpp"
#include "collective/call.hpp"
#include "collective/cuda/reduce.hpp"
#include "collective/itinerary.hpp"
#include "collective/registrations.hpp"

namespace gradwire {

/// Carries the engine's slices between its links and a GPU's memory: in place where an adapter reaches that,
/// and otherwise through pinned buffers. It has a slot for each operation of the engine's window.
///
/// Links know nothing of streams, so the processor stands between the two. It hands a slice to one only after
/// it has seen the other finish with it.
class Ferry {
 public:
  Ferry(Gpu& gpu, Stream stream);
  Ferry(const Ferry&) = delete;
  Ferry& operator=(const Ferry&) = delete;
  ~Ferry() { drop_partials(); }

  /// The call's memory is in use until end(), which must wait until the stream and the links are idle.
  void begin(const Call& call);
  void end();

  /// Takes a transfer of a part of the call's buffer, and points it at memory that the link reaches. Returns
  /// whether that is a pinned buffer. The link may have the transfer once the slot is not busy.
  bool load(std::size_t slot, Message::Action action, const Connection& connection, Transfer& transfer);

  /// Whether the GPU may not yet see what a finished receive has written.
  [[nodiscard]] bool needs_fence(std::size_t slot) const;

  /// These two put what has arrived into its place. That is done once the slot is not busy.
  void unload(std::size_t slot);
  void reduce(std::size_t slot, const Merge& merge);

  /// A copy within the GPU, beside the slots.
  void copy(std::byte* to, std::span<const std::byte> from);
  [[nodiscard]] bool is_copying() { return is_busy(window_size); }

  /// The GPU's memory for partial reductions. It only grows, and what it held is then lost.
  std::byte* reserve(std::size_t bytes);

  [[nodiscard]] bool is_busy(std::size_t slot);

  /// "gpudirect", "pinned" or both, by what it has carried so far. Safe from any thread.
  [[nodiscard]] std::string way() const;

 private:
  struct Slot {
    std::span<std::byte> place;
    /// Where the link finds or leaves the bytes: `place`, the allocation's scratch, or a pinned buffer.
    std::byte* dock = nullptr;
    bool is_pinned = false;
    bool is_busy = false;
    std::unique_ptr<GpuEvent> done;
  };

  void mark_busy(Slot& slot);
  void drop_partials();

  Gpu& gpu_;
  Stream stream_;
  decltype(&gradwire_gpu_reduce) reduce_;
  std::array<Slot, window_size + 1> slots_;  // the last is for copy()
  std::shared_ptr<std::byte> partials_;
  std::size_t partial_bytes_ = 0;
  std::shared_ptr<std::byte> pinned_;
  Registrations pinned_registrations_;
  const Call* call_ = nullptr;
  bool has_scratch_ = false;
  std::atomic<bool> went_direct_{false};
  std::atomic<bool> went_pinned_{false};
};

}  // namespace gradwire
