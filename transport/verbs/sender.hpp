#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "transport/transfer_queue.hpp"
#include "transport/verbs/rail.hpp"

namespace gradwire::verbs {

/// The sends of a link. One is done when the peer's adapter has acknowledged all of it, so it arrives even if
/// this process ends the next moment.
class Sender {
 public:
  /// `rails` must outlive it, and are filled in once the link is up.
  explicit Sender(const Rails& rails) : rails_(rails) {}

  void post(Transfer& transfer);

  /// Adds to the rails' batches, and ends the sends that have arrived. Returns whether it did anything.
  bool progress();

  /// Fails all sends from now on, after the rails were shut, but for those among the first `received`.
  void break_off(std::uint64_t received);

 private:
  /// For each rail, the value of Rail::finished() at which a message has arrived.
  using Marks = std::array<std::uint64_t, rdma::max_paths>;

  bool read_grants();
  bool issue(Transfer& transfer);
  bool issue_header(Transfer& transfer);
  bool issue_piece(Transfer& transfer, const Grant& grant, const Cut& cut);
  bool retire();

  const Rails& rails_;
  TransferQueue queue_;
  /// The oldest send that is not wholly with the rails. Its cursor counts its header and its pieces.
  Transfer* unissued_ = nullptr;
  std::uint64_t issued_ = 0;
  std::uint64_t done_ = 0;
  Ring<Marks, message_window> under_way_;
  std::array<std::optional<Grant>, message_window> grants_;
};

}  // namespace gradwire::verbs
