#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "base/descriptor.hpp"

namespace gradwire::shm {

struct Notice {
  enum class Kind : std::uint64_t { wake, segment, region };

  Kind kind = Kind::wake;
  std::uint64_t region = 0;
};

/// The Unix socket beside a link's shared memory, for what memory cannot do: pass a descriptor, wake a
/// sleeper, and tell that the peer has died.
class SideChannel {
 public:
  struct Delivery {
    Notice notice;
    Descriptor file;
  };

  explicit SideChannel(Descriptor socket) : socket_(std::move(socket)) {}

  /// Returns whether the socket took it.
  bool send(Notice notice, int file = -1);

  std::optional<Delivery> receive();

  /// The peer has closed or died, and receive() has returned all that it sent.
  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] int descriptor() const { return socket_.get(); }

 private:
  Descriptor socket_;
  bool ended_ = false;
};

}  // namespace gradwire::shm
