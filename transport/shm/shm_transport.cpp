#include "transport/shm/shm_transport.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <random>
#include <utility>

#include "base/fail.hpp"
#include "base/mapping.hpp"
#include "transport/shm/segment.hpp"
#include "transport/shm/shm_link.hpp"
#include "transport/socket.hpp"

namespace gradwire {
namespace {

using SocketCall = int (*)(int, const sockaddr*, socklen_t);

// The name is abstract: it starts with a zero byte, is in no file system, and goes away with the socket.
Descriptor open_named_socket(const Handle& name, SocketCall bind_or_connect) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  Descriptor socket = open_socket(AF_UNIX, SOCK_SEQPACKET);
  if (!socket || bind_or_connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) != 0) {
    throw Error(errno_text());
  }
  return socket;
}

class ShmTransport final : public Transport {
 public:
  [[nodiscard]] std::string_view name() const override { return "shm"; }
  [[nodiscard]] Capabilities capabilities() const override {
    return {.same_host_only = true, .shows_in_place = true};
  }

  std::unique_ptr<Listener> listen() override {
    const Mapping trial(make_memory_file(sizeof(shm::Segment)), Mapping::Access::write);
    std::random_device random;
    Handle name = fmt::format("gradwire-{:08x}{:08x}", random(), random());
    Descriptor socket = open_named_socket(name, bind);
    if (::listen(socket.get(), SOMAXCONN) != 0) fail_with_errno("cannot listen on a Unix socket");
    return make_socket_listener(std::move(socket), std::move(name), shm::make_accepting_link);
  }

  std::unique_ptr<Link> connect(const Handle& handle) override {
    return shm::make_dialling_link(open_named_socket(handle, ::connect));
  }

  std::unique_ptr<Registration> register_memory(const Region& region) override {
    if (region.file < 0 || region.device.kind != Device::Kind::cpu) return nullptr;
    return std::make_unique<shm::SharedRegion>(region);
  }
};

}  // namespace

std::unique_ptr<Transport> make_shm_transport() { return std::make_unique<ShmTransport>(); }

}  // namespace gradwire
