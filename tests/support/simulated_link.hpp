#pragma once

// A link in memory, on which each step happens only when a seeded generator lets it.

#include <algorithm>
#include <memory>
#include <random>
#include <utility>

#include "transport/transfer_queue.hpp"
#include "transport/transport.hpp"

namespace gradwire::testing {

/// Like shared memory or RDMA, it reads a send's bytes only as they are received, and a piece at a time.
class SimulatedLink final : public Link {
 public:
  static std::pair<std::unique_ptr<Link>, std::unique_ptr<Link>> make_pair(std::mt19937_64& random) {
    auto one = std::make_unique<SimulatedLink>(random);
    auto other = std::make_unique<SimulatedLink>(random);
    one->peer_ = other.get();
    other->peer_ = one.get();
    return {std::move(one), std::move(other)};
  }

  explicit SimulatedLink(std::mt19937_64& random) : random_(random) {}
  SimulatedLink(const SimulatedLink&) = delete;
  SimulatedLink& operator=(const SimulatedLink&) = delete;
  ~SimulatedLink() override {
    if (peer_ != nullptr) peer_->peer_ = nullptr;
  }

  void send(Transfer& transfer) override { sends_.post(transfer); }
  void receive(Transfer& transfer) override { receives_.post(transfer); }
  void watch(WaitSet& /*reasons*/) override {}
  [[nodiscard]] std::string failure() const override { return "the other end has gone"; }

  bool progress() override {
    if (random_() % 4 == 0) return false;
    if (peer_ == nullptr) {
      const bool had_sends = sends_.break_off();
      return receives_.break_off() || had_sends;
    }
    if (receives_.empty() || peer_->sends_.empty()) return false;
    Transfer& to = receives_.front();
    const Transfer& from = peer_->sends_.front();
    to.length = from.bytes.size();
    to.envelope = from.envelope;
    if (to.length > to.bytes.size()) {
      receives_.finish_front(Transfer::State::too_long);
      return true;
    }
    const std::span piece =
        from.bytes.subspan(to.cursor, std::min<std::size_t>(to.length - to.cursor, 96 << 10));
    if (to.reader != nullptr) {
      to.reader->read(to.cursor, piece);
    } else {
      std::ranges::copy(piece, to.bytes.data() + to.cursor);
    }
    to.cursor += piece.size();
    if (to.cursor < to.length) return true;
    receives_.finish_front();
    peer_->sends_.finish_front();
    return true;
  }

 private:
  std::mt19937_64& random_;
  SimulatedLink* peer_ = nullptr;
  TransferQueue sends_;
  TransferQueue receives_;
};

}  // namespace gradwire::testing
