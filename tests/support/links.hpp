#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <stdexcept>

#include <gradwire/transport.hpp>
#include "base/clock.hpp"
#include "transport/tcp/tcp_transport.hpp"

namespace gradwire::testing {

inline std::unique_ptr<Transport> tcp_on(const char* host) {
  return make_tcp_transport(Address::resolve({host, 0}).front());
}

/// Repeats `step` until it returns true. Only a test that fails ever meets the limit.
inline void repeat_until(const std::function<bool()>& step) {
  const Instant deadline = Clock::now() + std::chrono::seconds(60);
  while (!step()) {
    if (Clock::now() > deadline) throw std::runtime_error("nothing happened for a minute");
  }
}

/// The two ends of a new link. Its listener is gone already.
struct LinkPair {
  explicit LinkPair(Transport& transport) : LinkPair(transport, transport) {}

  LinkPair(Transport& dialling, Transport& accepting) {
    const std::unique_ptr<Listener> listener = accepting.listen();
    dialler = dialling.connect(listener->handle());
    repeat_until([&] { return (acceptor = listener->accept()) != nullptr; });
  }

  /// Drives both ends until none of `transfers` is pending.
  void finish(std::initializer_list<const Transfer*> transfers) const {
    for (const Transfer* transfer : transfers) {
      repeat_until([&] {
        if (dialler) dialler->progress();
        if (acceptor) acceptor->progress();
        return transfer->state != Transfer::State::pending;
      });
    }
  }

  std::unique_ptr<Link> dialler;
  std::unique_ptr<Link> acceptor;
};

}  // namespace gradwire::testing
