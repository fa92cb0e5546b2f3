#include "transport/tcp/tcp_link.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "transport/transfer_queue.hpp"

namespace gradwire {
namespace {

static_assert(std::endian::native == std::endian::little, "frames and payloads travel as they lie in memory");

struct FrameHeader {
  std::uint64_t length;
  Envelope envelope;
};

iovec to_iovec(std::span<std::byte> bytes) { return {bytes.data(), bytes.size()}; }

/// Bytes that were read before their receive was known, so that a small message takes one system call.
class ReadAhead {
 public:
  [[nodiscard]] std::size_t size() const { return end_ - begin_; }

  /// Moves as much as there is into `out`, and returns how much that was.
  std::size_t take(std::span<std::byte> out) {
    const std::size_t count = std::min(size(), out.size());
    std::copy_n(bytes_.data() + begin_, count, out.data());
    begin_ += count;
    return count;
  }

  std::span<std::byte> make_room() {
    std::memmove(bytes_.data(), bytes_.data() + begin_, size());
    end_ -= std::exchange(begin_, 0);
    return std::span(bytes_).subspan(end_);
  }

  void grow(std::size_t count) { end_ += count; }

 private:
  std::array<std::byte, 8192> bytes_{};
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

// The directions break separately: what a peer sent before it closed is still there to read.
class TcpLink final : public Link {
 public:
  explicit TcpLink(Descriptor socket) : socket_(std::move(socket)) {
    const int on = 1;
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }

  void send(Transfer& transfer) override {
    const bool first = sends_.empty();
    sends_.post(transfer);
    if (first && !sends_.empty()) write_some();
  }

  void receive(Transfer& transfer) override { receives_.post(transfer); }

  bool progress() override {
    const bool wrote = !sends_.empty() && write_some();
    const bool read = !receives_.empty() && (deliver() || read_some());
    return wrote || read;
  }

  void watch(WaitSet& reasons) override {
    if (!sends_.empty()) reasons.wake_on_writable(socket_.get());
    if (receives_.empty()) return;
    reasons.wake_on_readable(socket_.get());
    if (ahead_.size() >= (in_payload_ ? 1 : sizeof(FrameHeader))) reasons.wake_now();
  }

  [[nodiscard]] std::string failure() const override { return failure_; }

 private:
  // The cursor of a send counts its header too.
  bool write_some() {
    Transfer& transfer = sends_.front();
    FrameHeader header{transfer.bytes.size(), transfer.envelope};
    const std::size_t of_header = std::min<std::size_t>(transfer.cursor, sizeof header);
    std::array parts{to_iovec(std::as_writable_bytes(std::span(&header, 1)).subspan(of_header)),
                     to_iovec(transfer.bytes.subspan(transfer.cursor - of_header))};
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    const ssize_t written = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (written < 0) return !should_retry() && break_off(sends_, errno_text());
    transfer.cursor += static_cast<std::size_t>(written);
    if (transfer.cursor == sizeof header + transfer.bytes.size()) sends_.finish_front();
    return true;
  }

  // Reads the rest of a payload straight to its place, and what follows it into the read-ahead.
  bool read_some() {
    const std::span<std::byte> payload = in_payload_ ? missing_payload() : std::span<std::byte>{};
    std::array parts{to_iovec(payload), to_iovec(ahead_.make_room())};
    msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    const ssize_t result = recvmsg(socket_.get(), &message, 0);
    if (result < 0) return !should_retry() && break_off(receives_, errno_text());
    if (result == 0) return break_off(receives_, "the connection was closed");
    const auto count = static_cast<std::size_t>(result);
    receives_.front().cursor += std::min(count, payload.size());
    ahead_.grow(count - std::min(count, payload.size()));
    deliver();
    return true;
  }

  // Serves the oldest receive from the read-ahead, and returns whether that ended it.
  bool deliver() {
    Transfer& transfer = receives_.front();
    if (!in_payload_) {
      FrameHeader header{};
      if (ahead_.size() < sizeof header) return false;
      ahead_.take(std::as_writable_bytes(std::span(&header, 1)));
      transfer.length = header.length;
      transfer.envelope = header.envelope;
      if (transfer.length > transfer.bytes.size()) {
        receives_.finish_front(Transfer::State::too_long);
        return break_off(receives_, "a message was longer than expected");
      }
    }
    transfer.cursor += ahead_.take(missing_payload());
    in_payload_ = transfer.cursor < transfer.length;
    if (!in_payload_) receives_.finish_front();
    return !in_payload_;
  }

  [[nodiscard]] std::span<std::byte> missing_payload() const {
    const Transfer& transfer = receives_.front();
    return transfer.bytes.first(transfer.length).subspan(transfer.cursor);
  }

  bool break_off(TransferQueue& direction, std::string reason) {
    if (failure_.empty()) failure_ = std::move(reason);
    direction.break_off();
    return true;
  }

  Descriptor socket_;
  TransferQueue sends_;
  TransferQueue receives_;
  bool in_payload_ = false;
  std::string failure_;
  ReadAhead ahead_;
};

}  // namespace

std::unique_ptr<Link> make_tcp_link(Descriptor socket) {
  return std::make_unique<TcpLink>(std::move(socket));
}

}  // namespace gradwire
