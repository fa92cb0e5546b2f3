#pragma once

#include <array>
#include <functional>

#include "transport/transfer_queue.hpp"
#include "transport/ucx/pieces.hpp"

namespace gradwire::ucx {

/// The sending half of a link. A send is done when the peer has confirmed it. A few short ones are done on
/// credit, as soon as they have left: if the link closes first, its farewell repeats them.
class Outbox {
 public:
  explicit Outbox(std::shared_ptr<const Context> context) : staging_(std::move(context)) {}

  void post(Transfer& transfer) { waiting_.post(transfer); }

  /// `consumed` is the inbox's count. Returns whether anything happened.
  bool progress(Endpoint& endpoint, std::uint64_t consumed);

  /// Takes the peer's count of consumed pieces. Returns whether that can be true.
  bool confirm(std::uint64_t count);

  /// Once the endpoint is gone: what was confirmed is done, and all else fails, now and from now on.
  void close();

  void for_each_done_on_credit(
      const std::function<void(const Header&, std::span<const std::byte>)>& visit) const;

 private:
  struct Piece {
    Header header;
    Buffer payload;
    Operation operation;
    /// Set on the last piece of a message.
    Transfer* ends = nullptr;
    bool on_credit = false;
    bool holds_long_buffer = false;
  };

  bool send_next(Endpoint& endpoint, std::uint64_t consumed);
  bool finish_next();
  bool release_next();
  Piece& at(std::uint64_t number) { return pieces_.at(number % window); }

  Staging staging_;
  TransferQueue waiting_;
  std::array<Piece, window> pieces_;
  // Counts of pieces. None is above `sent_`, and none below `released_`.
  std::uint64_t released_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t confirmed_ = 0;
  std::uint64_t sent_ = 0;
  std::size_t bytes_on_credit_ = 0;
};

}  // namespace gradwire::ucx
