#include "transport/socket.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <utility>

namespace gradwire {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

class SocketListener final : public Listener {
 public:
  SocketListener(Descriptor socket, Handle handle, LinkFactory make_link)
      : socket_(std::move(socket)), handle_(std::move(handle)), make_link_(std::move(make_link)) {}

  [[nodiscard]] Handle handle() const override { return handle_; }

  std::unique_ptr<Link> accept() override {
    Descriptor accepted =
        Descriptor::open([&] { return accept4(socket_.get(), nullptr, nullptr, socket_flags); });
    if (accepted) return make_link_(std::move(accepted));
    // Any other error belongs to the one connection, which is gone.
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
      fail_with_errno("cannot accept a connection");
    }
    return nullptr;
  }

  void watch(WaitSet& reasons) override { reasons.wake_on_readable(socket_.get()); }

 private:
  Descriptor socket_;
  Handle handle_;
  LinkFactory make_link_;
};

}  // namespace

Descriptor open_socket(int family, int type) {
  return Descriptor::open([&] { return socket(family, type | socket_flags, 0); });
}

std::unique_ptr<Listener> make_socket_listener(Descriptor socket, Handle handle, LinkFactory make_link) {
  return std::make_unique<SocketListener>(std::move(socket), std::move(handle), std::move(make_link));
}

}  // namespace gradwire
