#pragma once

// Links that lie in memory, so that no target has a socket with which to follow an address in its input.

#include <algorithm>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include <gradwire/transport.hpp>

namespace gradwire::fuzz {

class Pipe final : public Link {
 public:
  static std::pair<std::unique_ptr<Pipe>, std::unique_ptr<Pipe>> make() {
    auto near = std::make_unique<Pipe>();
    auto far = std::make_unique<Pipe>();
    near->other_ = far.get();
    far->other_ = near.get();
    return {std::move(near), std::move(far)};
  }

  ~Pipe() override {
    if (other_ != nullptr) other_->other_ = nullptr;
  }

  void put(std::span<const std::byte> bytes, const Envelope& envelope = {}) {
    if (other_ != nullptr) other_->arrived_.push_back({{bytes.begin(), bytes.end()}, envelope});
  }

  void send(Transfer& transfer) override {
    put(transfer.bytes, transfer.envelope);
    transfer.state = other_ != nullptr ? Transfer::State::done : Transfer::State::failed;
  }

  void receive(Transfer& transfer) override {
    transfer.state = Transfer::State::pending;
    receives_.push_back(&transfer);
  }

  bool progress() override {
    if (receives_.empty() || (arrived_.empty() && other_ != nullptr)) return false;
    receives_.front()->state = deliver_to(*receives_.front());
    receives_.pop_front();
    return true;
  }

  void watch(WaitSet& /*reasons*/) override {}
  [[nodiscard]] std::string failure() const override { return "the pipe was closed"; }

 private:
  struct Message {
    std::vector<std::byte> bytes;
    Envelope envelope;
  };

  Transfer::State deliver_to(Transfer& transfer) {
    if (arrived_.empty()) return Transfer::State::failed;
    const Message message = std::move(arrived_.front());
    arrived_.pop_front();
    transfer.length = message.bytes.size();
    transfer.envelope = message.envelope;
    if (transfer.length > transfer.bytes.size()) return Transfer::State::too_long;
    std::ranges::copy(message.bytes, transfer.bytes.begin());
    return Transfer::State::done;
  }

  Pipe* other_ = nullptr;
  std::deque<Message> arrived_;
  std::deque<Transfer*> receives_;
};

/// Where pipes are dialled. It outlives its listener, which the code under test destroys when it likes.
class Port {
 public:
  std::unique_ptr<Listener> listen() { return std::make_unique<Acceptor>(waiting_); }

  std::unique_ptr<Link> dial() {
    auto [near, far] = Pipe::make();
    waiting_ = std::move(far);
    return std::move(near);
  }

 private:
  struct Acceptor final : Listener {
    explicit Acceptor(std::unique_ptr<Link>& waiting) : waiting(waiting) {}

    [[nodiscard]] Handle handle() const override { return "pipe"; }
    std::unique_ptr<Link> accept() override { return std::move(waiting); }
    void watch(WaitSet& /*reasons*/) override {}

    std::unique_ptr<Link>& waiting;
  };

  std::unique_ptr<Link> waiting_;
};

}  // namespace gradwire::fuzz
