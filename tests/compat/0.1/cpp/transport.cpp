// A module with a transport over Unix-domain sockets.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include <gradwire/transport_module.hpp>

#include "check.hpp"

namespace gw = gradwire;

namespace {

/// Owns a socket's descriptor.
class Socket {
 public:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Socket() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  [[nodiscard]] int get() const { return descriptor_; }

 private:
  int descriptor_;
};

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

  void fence(gw::Transfer& transfer) override { gw::Link::fence(transfer); }
  void sever() override { gw::Link::sever(); }
  [[nodiscard]] std::string route() const override { return gw::Link::route(); }
  [[nodiscard]] std::size_t rails() const override { return gw::Link::rails(); }
  [[nodiscard]] std::string lost_path() const override { return gw::Link::lost_path(); }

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

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

int checked(int result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

Socket open_socket() { return Socket(checked(socket(AF_UNIX, SOCK_STREAM | socket_flags, 0), "socket")); }

struct Address {
  explicit Address(const gw::Handle& name) {
    fields.sun_family = AF_UNIX;
    size = offsetof(sockaddr_un, sun_path) + 1 + name.copy(&fields.sun_path[1], sizeof fields.sun_path - 1);
  }

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&fields); }

  sockaddr_un fields{};
  socklen_t size = 0;
};

class UnixListener final : public gw::Listener {
 public:
  UnixListener() {
    std::random_device random;
    name_ = "example-" + std::to_string(random()) + "-" + std::to_string(random());
    const Address address(name_);
    checked(bind(socket_.get(), address.get(), address.size), "bind");
    checked(listen(socket_.get(), SOMAXCONN), "listen");
  }

  [[nodiscard]] gw::Handle handle() const override { return name_; }

  // Anybody may dial. The job's own handshake, which is the link's first messages, keeps strangers out.
  std::unique_ptr<gw::Link> accept() override {
    const int accepted = accept4(socket_.get(), nullptr, nullptr, socket_flags);
    if (accepted < 0 && errno == EAGAIN) return nullptr;
    return std::make_unique<StreamLink>(Socket(checked(accepted, "accept")));
  }

  void watch(gw::WaitSet& reasons) override { reasons.wake_on_readable(socket_.get()); }

 private:
  Socket socket_ = open_socket();
  gw::Handle name_;
};

class UnixTransport final : public gw::Transport {
 public:
  [[nodiscard]] std::string_view name() const override { return "unix"; }
  [[nodiscard]] gw::Capabilities capabilities() const override {
    return {.same_host_only = true,
            .shows_in_place = false,
            .bypasses_kernel = false,
            .takes_device_memory = false,
            .takes_device_addresses = false,
            .eager_bytes = 0};
  }

  std::unique_ptr<gw::Listener> listen() override { return std::make_unique<UnixListener>(); }

  std::unique_ptr<gw::Link> connect(const gw::Handle& handle) override {
    Socket socket = open_socket();
    const Address address(handle);
    checked(::connect(socket.get(), address.get(), address.size), "connect");
    return std::make_unique<StreamLink>(std::move(socket));
  }

  // The kernel copies the bytes wherever they lie, so registering them gains nothing.
  std::unique_ptr<gw::Registration> register_memory(const gw::Region& /*region*/) override { return nullptr; }
};

/// The names that this transport has no use for.
void check_the_rest() {
  struct Reader final : gw::PieceReader {
    void read(std::size_t offset, std::span<const std::byte> piece) override { end = offset + piece.size(); }
    std::size_t end = 0;
  } reader;
  const gw::Registration registration;
  gw::Envelope bytes{};
  const gw::Region region{.bytes = bytes, .file = -1, .device = {}, .file_offset = 0};
  const gw::Transfer transfer{.bytes = region.bytes,
                              .registration = &registration,
                              .reader = &reader,
                              .envelope = {},
                              .may_be_on_device = false,
                              .state = gw::Transfer::State::idle,
                              .staged = false,
                              .length = 0,
                              .cursor = 0,
                              .next = nullptr};
  transfer.reader->read(64, transfer.bytes);
  CHECK(reader.end == 64 + 24 && !transfer.registration->is_on_device() && gw::max_handle_bytes >= 128);

  gw::WaitSet reasons;
  const gw::WaitSet::Instant now = std::chrono::steady_clock::now();
  reasons.wake_at(now);
  CHECK(reasons.deadline() == now);
  reasons.wake_now();
  CHECK(reasons.deadline() <= now);
}

std::unique_ptr<gw::Transport> open_transport(const gw::TransportOptions& options) {
  const gw::TransportOptions copy{.local_address = options.local_address, .rdma = options.rdma};
  CHECK(!copy.local_address.empty());
  check_the_rest();
  return std::make_unique<UnixTransport>();
}

}  // namespace

extern "C" const gw::TransportEntry gradwire_transport_entry{.open = open_transport};
