#include "transport/rdma/port.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

namespace gradwire::rdma {
namespace {

constexpr std::array<std::uint8_t, 12> ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

bool is_ipv4(const Ip& ip) { return std::equal(ipv4_prefix.begin(), ipv4_prefix.end(), ip.begin()); }

bool is_link_local(const Ip& ip) {
  return is_ipv4(ip) ? ip[12] == 169 && ip[13] == 254 : ip[0] == 0xfe && (ip[1] & 0xc0U) == 0x80;
}

std::string to_string(const Ip& ip) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return is_ipv4(ip) ? inet_ntop(AF_INET, &ip[ipv4_prefix.size()], text.data(), text.size())
                     : inet_ntop(AF_INET6, ip.data(), text.data(), text.size());
}

std::string Gid::text() const {
  constexpr std::array kinds{"InfiniBand", "RoCE v1", "RoCE v2"};
  return fmt::format("GID {} ({}, {})", index, to_string(value), kinds.at(static_cast<std::size_t>(kind)));
}

std::string Port::name() const { return fmt::format("{}:{}", adapter, number); }

std::string Port::state_text() const {
  switch (state) {
    case State::down:
      return "down";
    case State::initializing:
      return "waiting for a subnet manager";
    case State::active:
      return "active";
    case State::unusable:
      break;
  }
  return "unusable: " + obstacle;
}

}  // namespace gradwire::rdma
