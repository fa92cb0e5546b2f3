#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/wait_set.hpp"
#include "transport/verbs/adapter.hpp"
#include "transport/verbs/path.hpp"

namespace gradwire::verbs {

/// A reliable connection with a completion queue of its own, so that no two links share a lock or a wake-up.
/// All calls throw Error.
class QueuePair {
 public:
  /// What the peer needs in order to connect.
  struct Address {
    std::uint32_t number = 0;
    std::uint32_t first_packet = 0;
    int mtu = 0;
  };

  struct Depths {
    std::uint32_t sends;
    std::uint32_t receives;
  };

  /// `adapter` must outlive it. Receives can be posted at once.
  QueuePair(const Adapter& adapter, int port, std::uint16_t partition_index, Depths depths);

  [[nodiscard]] Address address(const Path& path) const { return {pair_->qp_num, first_packet_, path.mtu()}; }
  void connect(const Path& path, const Address& peer, const RdmaOptions& options);

  [[nodiscard]] std::uint32_t max_inline_bytes() const { return max_inline_bytes_; }
  void post(ibv_send_wr& first);
  void post(ibv_recv_wr& first);

  /// The part of `room` that it has filled.
  std::span<const ibv_wc> poll(std::span<ibv_wc> room);

  /// Has the next completion end a sleep. Poll once more afterwards, for one that came just before.
  void watch(WaitSet& reasons);

  /// Moves it to the error state, in which it takes no more packets and flushes its work. Never throws.
  void halt() noexcept;
  /// After this the adapter touches no buffer any more, and only the destructor may be called.
  void destroy() noexcept { pair_.reset(); }
  [[nodiscard]] bool is_destroyed() const { return !pair_; }

  [[nodiscard]] bool is_subject_of(const Event& event) const;

 private:
  void modify(ibv_qp_attr attributes, int mask, std::string_view action);

  const Adapter& adapter_;
  std::uint32_t first_packet_;
  std::uint32_t max_inline_bytes_ = 0;
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  Owned<ibv_cq, ibv_destroy_cq> completions_;
  Owned<ibv_qp, ibv_destroy_qp> pair_;
};

}  // namespace gradwire::verbs
