#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/mapping.hpp"
#include "base/ring.hpp"
#include "transport/verbs/fabric.hpp"
#include "transport/verbs/frames.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace gradwire::verbs {

/// Frames and writes over one path: a queue pair, registered slots each way, and credits.
///
/// A credit stands for a receive that the peer has posted. Frames that can wait in their slots never take the
/// last `spare_credits`, so grants always get through, and the other direction cannot be held up.
///
/// Work gathers in a batch until flush(). Errors throw, and then only shut() and the queues are of use.
class Rail {
 public:
  struct Frame {
    FrameKind kind;
    std::span<const std::byte> bytes;
    std::uint32_t slot;
  };

  /// Registered bytes to send.
  struct Source {
    std::span<std::byte> bytes;
    std::uint32_t key = 0;
    /// Other memory may be a GPU's, which cannot be sent inline: that is a copy by the processor.
    bool is_slot = false;
  };

  static constexpr std::size_t slot_bytes = small_bytes + 64;
  static constexpr std::uint32_t all_credits = 32;
  static constexpr std::uint32_t spare_credits = 8;
  /// Credit frames cost no credit. Each returns at least `spare_credits`, which bounds their number.
  static constexpr std::uint32_t receive_slots = all_credits + all_credits / spare_credits;
  static constexpr std::uint32_t send_slots = 28;
  static constexpr std::size_t buffer_bytes = (receive_slots + send_slots) * slot_bytes;

  using Queue = Ring<Frame, receive_slots>;

  Rail(std::shared_ptr<Fabric> fabric, Path path);
  Rail(const Rail&) = delete;
  Rail& operator=(const Rail&) = delete;

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] const Fabric& fabric() const { return *fabric_; }
  [[nodiscard]] const Adapter& adapter() const { return adapter_; }
  [[nodiscard]] QueuePair& queue_pair() { return pair_; }
  [[nodiscard]] const ibv_mr& keys_of(const Registration& registration) const {
    return RegisteredRegion::keys(registration, adapter_index_);
  }

  /// Whether there is room for a request and a slot, and credit for a frame of this kind if one is given.
  [[nodiscard]] bool can_post(std::optional<FrameKind> kind) const;
  /// A slot to fill, for the next request.
  Source take_slot(std::size_t bytes);
  void send(FrameKind kind, Source source);
  /// With a kind, the write is a frame as well, which the peer gets once the bytes are in place.
  void write(std::optional<FrameKind> kind, Source source, std::uint64_t address, std::uint32_t key);

  /// Hands the adapter the freed slots, the batch, and the credits that are due.
  void flush();

  /// Requests are counted from the start, and finish in order.
  [[nodiscard]] std::uint64_t posted() const { return posted_; }
  [[nodiscard]] std::uint64_t finished() const { return finished_; }

  /// Takes in completions, and returns whether there were any.
  bool poll();
  [[nodiscard]] Queue& grants() { return grants_; }
  [[nodiscard]] Queue& data() { return data_; }
  /// Frees the slot of the queue's first frame.
  void release_front(Queue& queue);

  [[nodiscard]] bool ran_out_of_retries() const {
    return failed_completion_ && failed_completion_->status == IBV_WC_RETRY_EXC_ERR;
  }

  /// Reads the adapter's events, and checks that it still finishes requests. Too slow for every poll.
  void check_health(Instant now);
  [[nodiscard]] Duration silence_limit() const;

  /// Stops the adapter. Frames that have arrived stay in the queues.
  void shut() noexcept;

 private:
  static constexpr std::uint32_t send_depth = 64;

  struct Request {
    ibv_send_wr work;
    ibv_sge bytes;
  };

  ibv_send_wr& add_request(std::optional<FrameKind> kind, Source source);
  void post_receives();
  void take_in(const ibv_wc& completion);
  void read_events();
  [[noreturn]] void fail_with(const std::string& explanation) const;
  [[nodiscard]] std::span<std::byte> slot(std::size_t index) const {
    return buffer_.bytes().subspan(index * slot_bytes, slot_bytes);
  }

  std::shared_ptr<Fabric> fabric_;
  Path path_;
  std::size_t adapter_index_;
  Adapter& adapter_;
  Mapping buffer_{buffer_bytes};
  MemoryRegion region_;
  std::uint64_t event_cursor_;
  QueuePair pair_;  // after its buffers, so that it goes first

  std::uint32_t credits_ = all_credits;
  std::uint32_t owed_credits_ = 0;
  Queue grants_;
  Queue data_;
  Ring<std::uint32_t, receive_slots> free_receive_slots_;

  std::array<Request, send_depth> batch_{};
  std::size_t batch_size_ = 0;
  std::size_t unsignalled_bytes_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t finished_ = 0;
  /// For each send slot in use, the value of `finished_` that frees it.
  Ring<std::uint64_t, send_slots> busy_send_slots_;
  std::size_t next_send_slot_ = 0;

  std::optional<ibv_wc> failed_completion_;
  std::optional<ibv_event_type> last_disruption_;
  /// The value of `finished_` that a pending request was first seen waiting at, and when.
  std::optional<std::pair<std::uint64_t, Instant>> waiting_;
};

/// The rails of a link, in the same order at both ends. Headers and grants travel on the first.
using Rails = std::vector<std::unique_ptr<Rail>>;

}  // namespace gradwire::verbs
