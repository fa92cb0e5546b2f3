#include "transport/verbs/offer.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/host.hpp"
#include "base/settings.hpp"
#include "transport/verbs/frames.hpp"

namespace gradwire::verbs {
namespace {

/// Of each port. With this, an offer fits into a control message.
constexpr int max_gids = 64;

std::string to_bytes(const rdma::Ip& ip) { return {ip.begin(), ip.end()}; }

rdma::Ip to_ip(const std::string& bytes) {
  rdma::Ip ip{};
  if (bytes.size() != ip.size()) throw Error(broken_protocol);
  std::ranges::copy(bytes, ip.begin());
  return ip;
}

std::vector<rdma::Port> ports_in(const wire::Offer& offer) {
  if (std::cmp_greater(offer.ports_size(), rdma::max_ports)) throw Error(broken_protocol);
  std::vector<rdma::Port> ports;
  for (const wire::Port& offered : offer.ports()) {
    rdma::Port& port = ports.emplace_back(rdma::Port{.adapter = offered.adapter(),
                                                     .number = offered.number(),
                                                     .state = rdma::Port::State::active,
                                                     .is_ethernet = offered.is_ethernet(),
                                                     .mtu = offered.mtu(),
                                                     .max_message_bytes = offered.max_message_bytes(),
                                                     .lid = offered.lid(),
                                                     .needs_global_header = offered.needs_global_header(),
                                                     .distance = offered.distance(),
                                                     .position = offered.position()});
    if (!offered.ipoib().empty()) port.ipoib = to_ip(offered.ipoib());
    if (offered.gids_size() > max_gids) throw Error(broken_protocol);
    for (const wire::Gid& gid : offered.gids()) {
      if (gid.kind() > static_cast<unsigned>(rdma::Gid::Kind::roce_v2)) throw Error(broken_protocol);
      port.gids.push_back(
          {gid.index(), static_cast<rdma::Gid::Kind>(gid.kind()), to_ip(gid.value()), gid.prefix_bits()});
    }
  }
  return ports;
}

std::string describe(const std::vector<rdma::Port>& ports) {
  constexpr std::size_t longest = 500;
  std::string text;
  for (const rdma::Port& port : ports) {
    for (const rdma::Gid& gid : port.gids) text += (text.empty() ? "" : "; ") + rdma::End{port, gid}.text();
    if (text.size() > longest) return text.substr(0, longest) + "...";
  }
  return text.empty() ? "no GID" : text;
}

}  // namespace

wire::Offer make_offer(const std::vector<rdma::Port>& ports, std::uint32_t turn) {
  wire::Offer offer;
  offer.set_host(host_name());
  offer.set_turn(turn);
  for (const rdma::Port& port : ports) {
    wire::Port& offered = *offer.add_ports();
    offered.set_adapter(port.adapter);
    offered.set_number(port.number);
    offered.set_is_ethernet(port.is_ethernet);
    offered.set_mtu(port.mtu);
    offered.set_max_message_bytes(port.max_message_bytes);
    offered.set_lid(port.lid);
    offered.set_needs_global_header(port.needs_global_header);
    offered.set_distance(port.distance);
    offered.set_position(port.position);
    if (port.ipoib) offered.set_ipoib(to_bytes(*port.ipoib));
    for (const rdma::Gid& gid :
         std::span(port.gids).first(std::min<std::size_t>(port.gids.size(), max_gids))) {
      wire::Gid& entry = *offered.add_gids();
      entry.set_index(gid.index);
      entry.set_kind(static_cast<unsigned>(gid.kind));
      entry.set_value(to_bytes(gid.value));
      entry.set_prefix_bits(gid.prefix_bits);
    }
  }
  return offer;
}

std::vector<Path> find_paths(const wire::Offer& own, const wire::Offer& theirs, bool has_dialled) {
  const std::vector<rdma::Port> near = ports_in(own);
  const std::vector<rdma::Port> far = ports_in(theirs);
  std::vector<Path> paths;
  for (auto& [dialler, acceptor] :
       has_dialled ? rdma::pair_ports(near, far, own.turn()) : rdma::pair_ports(far, near, theirs.turn())) {
    paths.push_back(
        {own.host(), has_dialled ? dialler : acceptor, theirs.host(), has_dialled ? acceptor : dialler});
  }
  if (paths.empty()) {
    fail<Error>(
        "{} and {} have no RDMA addresses of one kind: the first has {}, and the second {}. Check {} and {} "
        "on both",
        own.host(), theirs.host(), describe(near), describe(far), name_of(Setting::hca),
        name_of(Setting::gid_index));
  }
  return paths;
}

}  // namespace gradwire::verbs
