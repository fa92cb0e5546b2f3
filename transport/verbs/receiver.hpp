#pragma once

#include <cstdint>

#include "transport/transfer_queue.hpp"
#include "transport/verbs/rail.hpp"

namespace gradwire::verbs {

/// The receives of a link. A large one is granted as soon as it is posted, so that the sender need not ask.
class Receiver {
 public:
  /// `rails` must outlive it, and are filled in once the link is up.
  explicit Receiver(const Rails& rails) : rails_(rails) {}

  void post(Transfer& transfer);

  /// Adds grants to the first rail's batch. Returns whether there were any.
  bool grant();

  /// Serves receives from the frames that have arrived, and returns whether there were any. Throws Error if
  /// the link cannot go on.
  bool deliver();

  /// After the rails were shut: serves the receives whose messages had arrived, and fails the rest. Returns
  /// whether there were any.
  bool drain();

  [[nodiscard]] bool is_idle() const { return queue_.empty(); }
  [[nodiscard]] std::uint64_t received() const { return received_; }

 private:
  [[nodiscard]] Grant grant_for(const Transfer& transfer) const;
  bool read_header(Transfer& transfer);
  bool read_pieces(Transfer& transfer);
  [[noreturn]] void refuse(const char* reason);

  const Rails& rails_;
  /// The cursor of the first counts its frames so far.
  TransferQueue queue_;
  Transfer* ungranted_ = nullptr;
  std::uint64_t granted_ = 0;
  std::uint64_t received_ = 0;
  bool has_refused_ = false;
};

}  // namespace gradwire::verbs
