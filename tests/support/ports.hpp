#pragma once

// Made-up RDMA ports, for hardware that the tests do not have.

#include <arpa/inet.h>

#include <string>
#include <vector>

#include "transport/rdma/port.hpp"

namespace gradwire::testing {

inline rdma::Gid gid(int index, const std::string& address, int prefix_bits = 64,
                     rdma::Gid::Kind kind = rdma::Gid::Kind::roce_v2) {
  const bool is_ipv4 = address.find(':') == std::string::npos;
  rdma::Gid result{.index = index, .kind = kind, .prefix_bits = prefix_bits + (is_ipv4 ? 96 : 0)};
  inet_pton(AF_INET6, ((is_ipv4 ? "::ffff:" : "") + address).c_str(), result.value.data());
  return result;
}

inline rdma::Port roce_port(const std::string& adapter, std::vector<rdma::Gid> gids) {
  return {.adapter = adapter,
          .state = rdma::Port::State::active,
          .is_ethernet = true,
          .gigabits_per_s = 100,
          .mtu = 4096,
          .gids = std::move(gids)};
}

inline rdma::Port infiniband_port(const std::string& adapter, int lid, const std::string& subnet = "fe80::") {
  return {.adapter = adapter,
          .state = rdma::Port::State::active,
          .gigabits_per_s = 100,
          .mtu = 4096,
          .gids = {gid(0, subnet + std::to_string(lid), 64, rdma::Gid::Kind::infiniband)},
          .lid = lid};
}

}  // namespace gradwire::testing
