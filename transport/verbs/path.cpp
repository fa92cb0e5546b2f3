#include "transport/verbs/path.hpp"

#include <endian.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <span>

namespace gradwire::verbs {

std::string Path::text() const {
  return fmt::format("between {} {} and {} {}", near_host, near.text(), far_host, far.text());
}

int Path::mtu() const {
  const int of_ports = std::min(near.port.mtu, far.port.mtu);
  const bool route_has_one = route && route->mtu >= IBV_MTU_256 && route->mtu <= IBV_MTU_4096;
  return route_has_one ? std::min(of_ports, 128 << route->mtu) : of_ports;
}

ibv_ah_attr Path::address(const RdmaOptions& options) const {
  const ibv_sa_path_rec known = route.value_or(ibv_sa_path_rec{});
  ibv_ah_attr address{.sl = static_cast<std::uint8_t>(options.service_level.value_or(known.sl)),
                      .port_num = static_cast<std::uint8_t>(near.port.number)};
  if (!near.port.is_ethernet) {
    address.dlid = route ? be16toh(known.dlid) : far.port.lid;
    address.static_rate = known.rate;
    // A LID is enough within a subnet, unless something needs a field of the global header.
    const bool same_subnet =
        std::ranges::equal(std::span(near.gid.value).first(8), std::span(far.gid.value).first(8));
    if (same_subnet && !near.port.needs_global_header && !far.port.needs_global_header &&
        !options.traffic_class && !options.gid_index) {
      return address;
    }
  }
  address.is_global = 1;
  address.grh = {
      .dgid = std::bit_cast<ibv_gid>(far.gid.value),
      .sgid_index = static_cast<std::uint8_t>(near.gid.index),
      .hop_limit = known.hop_limit > 1 ? known.hop_limit : std::uint8_t{UINT8_MAX},
      .traffic_class = static_cast<std::uint8_t>(options.traffic_class.value_or(known.traffic_class))};
  return address;
}

Retries Retries::lasting(std::chrono::duration<double> time) {
  constexpr std::uint8_t greatest_exponent = 31;
  Retries retries;
  while (retries.total() < time && retries.exponent < greatest_exponent) ++retries.exponent;
  return retries;
}

Duration Retries::total() const {
  return std::chrono::nanoseconds(std::int64_t{4096} << exponent) * (count + 1);
}

}  // namespace gradwire::verbs
