// A transport over Unix-domain sockets. Their names are abstract: they start with a zero byte, are in no file
// system, and go away with the socket.

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <memory>
#include <random>
#include <string>
#include <system_error>

#include <gradwire/transport_module.hpp>

#include "socket.hpp"
#include "stream_link.hpp"

namespace {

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
  [[nodiscard]] gw::Capabilities capabilities() const override { return {.same_host_only = true}; }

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

std::unique_ptr<gw::Transport> open_transport(const gw::TransportOptions& /*options*/) {
  return std::make_unique<UnixTransport>();
}

}  // namespace

extern "C" const gw::TransportEntry gradwire_transport_entry{.open = open_transport};
