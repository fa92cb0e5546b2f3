// The bytes on a TCP connection that carries control messages.

#include <sys/socket.h>
#include <array>

#include "cluster/channel.hpp"
#include "fuzz/target.hpp"
#include "transport/tcp/tcp_link.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  std::array<int, 2> ends{};
  expect(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0,
         "there are sockets to be had");
  Descriptor sender = Descriptor::open([&] { return ends[0]; });
  Channel channel(make_tcp_link(Descriptor::open([&] { return ends[1]; })));

  const std::size_t bytes_at_once = 1 + take_byte(input) * 64;
  while (!input.empty()) {
    const std::string_view piece = input.substr(0, bytes_at_once);
    expect(send(sender.get(), piece.data(), piece.size(), 0) == std::ssize(piece),
           "what was sent has been read");
    input.remove_prefix(piece.size());
    while (channel.receive()) continue;
    if (!channel.failure().empty()) throw Error(channel.failure());
  }
  sender.reset();
  expect(!channel.receive() && !channel.failure().empty(), "a closed connection is noticed");
}

const Named target("frames", run);

}  // namespace
}  // namespace gradwire::fuzz
