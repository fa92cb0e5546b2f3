#pragma once

#include <gradwire/transport.hpp>
#include "base/intrusive_queue.hpp"

namespace gradwire {

/// The pending transfers of one direction of a link, oldest first.
class TransferQueue : public IntrusiveQueue<Transfer> {
 public:
  /// Takes a new transfer, which fails at once if the direction is broken.
  void post(Transfer& transfer) {
    transfer.state = broken_ ? Transfer::State::failed : Transfer::State::pending;
    transfer.cursor = 0;
    transfer.staged = false;
    if (!broken_) push(transfer);
  }

  void finish_front(Transfer::State state = Transfer::State::done) { pop().state = state; }

  /// Fails all transfers, now and from now on. Returns whether there were any.
  bool break_off() {
    const bool any = !empty();
    broken_ = true;
    while (!empty()) finish_front(Transfer::State::failed);
    return any;
  }

 private:
  bool broken_ = false;
};

}  // namespace gradwire
