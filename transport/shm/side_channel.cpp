#include "transport/shm/side_channel.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace gradwire::shm {
namespace {

/// A notice with room for exactly one descriptor; the kernel discards any more.
struct Packet {
  explicit Packet(Notice& notice) : part{&notice, sizeof notice} {}
  Packet(const Packet&) = delete;
  Packet& operator=(const Packet&) = delete;

  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

bool SideChannel::send(Notice notice, int file) {
  Packet packet(notice);
  if (file >= 0) {
    const cmsghdr rights{
        .cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(packet.control.data(), &rights, sizeof rights);
    std::memcpy(packet.control.data() + CMSG_LEN(0), &file, sizeof file);
  } else {
    packet.header.msg_controllen = 0;
  }
  return sendmsg(socket_.get(), &packet.header, MSG_NOSIGNAL) >= 0;
}

std::optional<SideChannel::Delivery> SideChannel::receive() {
  Delivery delivery;
  Packet packet(delivery.notice);
  ssize_t length = 0;
  delivery.file = Descriptor::open([&] {
    // A peer that closes with notices unread causes one ECONNRESET, ahead of what it had sent.
    do {
      length = recvmsg(socket_.get(), &packet.header, MSG_CMSG_CLOEXEC);
    } while (length < 0 && errno == ECONNRESET);
    int file = -1;
    if (length > 0 && packet.header.msg_controllen >= CMSG_LEN(sizeof file)) {
      std::memcpy(&file, packet.control.data() + CMSG_LEN(0), sizeof file);
    }
    return file;
  });
  if (length == sizeof(Notice)) return delivery;
  ended_ = length >= 0 || !should_retry();
  return std::nullopt;
}

}  // namespace gradwire::shm
