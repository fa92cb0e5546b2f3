#pragma once

#include <array>

#include "transport/transfer_queue.hpp"
#include "transport/ucx/pieces.hpp"

namespace gradwire::ucx {

/// The receiving half of a link.
class Inbox {
 public:
  explicit Inbox(std::shared_ptr<const Context> context) : staging_(std::move(context)) {}

  void post(Transfer& transfer) { waiting_.post(transfer); }

  /// Keeps a piece until its receive is posted. One that it has had before is ignored. Returns whether the
  /// piece made sense.
  bool take(const Header& header, const Arrival& arrival);

  /// Returns whether anything happened.
  bool progress(Endpoint& endpoint);

  /// The same once the endpoint is gone: short messages that have come are still delivered, and then receives
  /// fail.
  bool progress_alone();

  [[nodiscard]] std::uint64_t consumed() const { return consumed_; }

  /// Why receives fail although the link works, or null.
  [[nodiscard]] const char* objection() const { return objection_; }

 private:
  struct Piece {
    bool has_come = false;
    Header header;
    std::size_t size = 0;
    void* offer = nullptr;

    // Once it has met its receive.
    Operation operation;
    std::span<std::byte> destination;
    /// Where it lies meanwhile, if it is not fetched in place.
    std::span<std::byte> staged;
    /// Set on the last piece of a message.
    Transfer* ends = nullptr;
  };

  bool match_next(Endpoint* endpoint);
  bool refuse(const char* objection);
  bool consume_next();
  bool confirm(Endpoint& endpoint);
  bool hand_over();
  Piece& at(std::uint64_t number) { return pieces_.at(number % window); }

  Staging staging_;
  TransferQueue waiting_;
  TransferQueue filled_;
  std::array<Piece, window> pieces_;
  std::uint64_t consumed_ = 0;
  std::uint64_t matched_ = 0;
  bool owes_confirmation_ = false;
  Header confirmation_;
  Operation confirming_;
  const char* objection_ = nullptr;
};

}  // namespace gradwire::ucx
