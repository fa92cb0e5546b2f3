#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include <gradwire/transport.hpp>

#include "socket.hpp"

namespace gw = gradwire;

/// Messages over a non-blocking stream socket: for each, a header and then its bytes. They move only inside
/// progress(), so destroying the link is all that it takes to cancel them.
class StreamLink final : public gw::Link {
 public:
  explicit StreamLink(Socket socket) : socket_(std::move(socket)) {}

  void send(gw::Transfer& transfer) override { out_.post(transfer); }
  void receive(gw::Transfer& transfer) override { in_.post(transfer); }

  bool progress() override {
    const bool wrote = !out_.pending.empty() && write_some();
    const bool read = !in_.pending.empty() && read_some();
    return wrote || read;
  }

  void watch(gw::WaitSet& reasons) override {
    if (!out_.pending.empty()) reasons.wake_on_writable(socket_.get());
    if (!in_.pending.empty()) reasons.wake_on_readable(socket_.get());
  }

  [[nodiscard]] std::string failure() const override { return failure_; }

 private:
  using State = gw::Transfer::State;

  struct Header {
    std::uint64_t length;
    gw::Envelope envelope;
  };

  /// The two break separately: what a peer sent before it closed is still there to read.
  struct Direction {
    void post(gw::Transfer& transfer) {
      transfer.state = is_broken ? State::failed : State::pending;
      if (!is_broken) pending.push_back(&transfer);
    }

    /// What has yet to cross of the oldest transfer's header or, after that, of its bytes.
    std::span<std::byte> rest() {
      if (moved < sizeof header) return std::as_writable_bytes(std::span(&header, 1)).subspan(moved);
      return pending.front()->bytes.first(header.length).subspan(moved - sizeof header);
    }

    void end_oldest(State state) {
      pending.front()->state = state;
      pending.pop_front();
      moved = 0;
    }

    std::deque<gw::Transfer*> pending;
    /// Of the oldest transfer. `moved` counts its header too.
    Header header{};
    std::size_t moved = 0;
    bool is_broken = false;
  };

  // Like progress(), the rest return whether anything happened.

  bool write_some() {
    const gw::Transfer& transfer = *out_.pending.front();
    out_.header = {transfer.bytes.size(), transfer.envelope};
    const std::span<std::byte> rest = out_.rest();
    const ssize_t count = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0) return meet_error(out_);
    out_.moved += static_cast<std::size_t>(count);
    if (out_.moved == sizeof(Header) + out_.header.length) out_.end_oldest(State::done);
    return true;
  }

  bool read_some() {
    const std::span<std::byte> rest = in_.rest();
    const ssize_t count = recv(socket_.get(), rest.data(), rest.size(), 0);
    if (count < 0) return meet_error(in_);
    if (count == 0) return break_off(in_, "the connection was closed");
    in_.moved += static_cast<std::size_t>(count);
    if (in_.moved < sizeof(Header)) return true;

    gw::Transfer& transfer = *in_.pending.front();
    transfer.length = in_.header.length;
    transfer.envelope = in_.header.envelope;
    if (transfer.length > transfer.bytes.size()) {
      in_.end_oldest(State::too_long);
      return break_off(in_, "a message was longer than expected");
    }
    if (in_.moved == sizeof(Header) + transfer.length) in_.end_oldest(State::done);
    return true;
  }

  bool meet_error(Direction& direction) {
    if (errno == EAGAIN || errno == EINTR) return false;
    return break_off(direction, std::generic_category().message(errno));
  }

  bool break_off(Direction& direction, std::string reason) {
    if (failure_.empty()) failure_ = std::move(reason);
    direction.is_broken = true;
    while (!direction.pending.empty()) direction.end_oldest(State::failed);
    return true;
  }

  Socket socket_;
  Direction out_;
  Direction in_;
  std::string failure_;
};
