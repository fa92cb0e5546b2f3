#include "transport/tcp/tcp_transport.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cerrno>
#include <utility>

#include "base/fail.hpp"
#include "transport/socket.hpp"
#include "transport/tcp/tcp_link.hpp"

namespace gradwire {
namespace {

// With SO_REUSEADDR on both ends, no socket that a job leaves behind keeps the next job off its port.
Descriptor open_tcp_socket(const Address& address) {
  const int family = address.family();
  Descriptor socket = open_socket(family, SOCK_STREAM);
  if (!socket) fail_with_errno("cannot open a TCP socket");
  const int on = 1;
  const int off = 0;
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (family == AF_INET6) setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  // There is no network to protect, and where BBR is the default, its pacing can halve the speed of bursts.
  constexpr std::string_view unpaced = "reno";
  if (address.is_loopback())
    setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, unpaced.data(), unpaced.size());
  return socket;
}

std::unique_ptr<Listener> listen_on(const Address& local) {
  Descriptor socket = open_tcp_socket(local);
  if (bind(socket.get(), local.get(), local.size()) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    if (errno == EADDRINUSE) fail<PortInUse>("cannot listen on {}: the port is in use", local.text());
    const std::string reason = errno == EADDRNOTAVAIL ? "it is not an address of this host" : errno_text();
    fail<Error>("cannot listen on {}: {}", local.text(), reason);
  }
  Handle handle = Address::of_socket(socket).text();
  return make_socket_listener(std::move(socket), std::move(handle), make_tcp_link);
}

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(const Address& local) : local_(local) {}

  [[nodiscard]] std::string_view name() const override { return "tcp"; }
  [[nodiscard]] Capabilities capabilities() const override { return {}; }

  std::unique_ptr<Listener> listen() override { return listen_on(local_); }

  std::unique_ptr<Link> connect(const Handle& handle) override {
    const std::optional<Address> remote = Address::numeric(HostPort::parse(handle));
    if (!remote) fail("\"{}\" is not a numeric address", handle);
    Descriptor socket = open_tcp_socket(*remote);
    if (::connect(socket.get(), remote->get(), remote->size()) != 0 && errno != EINPROGRESS) {
      throw Error(errno_text());
    }
    return make_tcp_link(std::move(socket));
  }

  std::unique_ptr<Registration> register_memory(const Region& /*region*/) override { return nullptr; }

 private:
  Address local_;
};

}  // namespace

std::unique_ptr<Transport> make_tcp_transport(const Address& local) {
  return std::make_unique<TcpTransport>(local);
}

}  // namespace gradwire
