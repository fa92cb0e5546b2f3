#include "transport/verbs/route.hpp"

#include <bit>
#include <cerrno>

#include "transport/tcp/address.hpp"
#include "transport/verbs/adapter.hpp"

namespace gradwire::verbs {
namespace {

// ARP asks again after a second.
constexpr std::chrono::milliseconds patience{1500};

std::optional<Address> address_of(const rdma::End& end) {
  const std::optional<rdma::Ip> ip = end.port.is_ethernet ? end.gid.value : end.port.ipoib;
  if (!ip || rdma::is_link_local(*ip)) return std::nullopt;
  return Address::numeric({rdma::to_string(*ip)});
}

}  // namespace

RouteQuery::RouteQuery(const rdma::End& near, const rdma::End& far, Instant now)
    : near_gid_(near.gid.value), far_gid_(far.gid.value), deadline_(now + patience) {
  const std::optional<Address> from = address_of(near);
  const std::optional<Address> to = address_of(far);
  if (!from || !to) return;
  channel_.reset(rdma_create_event_channel());
  rdma_cm_id* query = nullptr;
  if (!channel_ || rdma_create_id(channel_.get(), &query, nullptr, RDMA_PS_TCP) != 0) return;
  query_.reset(query);
  stop_blocking(channel_->fd);
  // The source address holds the query to our port, where several are on one subnet.
  awaits_address_ = rdma_resolve_addr(query, const_cast<sockaddr*>(from->get()),
                                      const_cast<sockaddr*>(to->get()), patience.count()) == 0;
  if (!awaits_address_) query_.reset();
}

bool RouteQuery::progress(Instant now) {
  for (rdma_cm_event* event = nullptr; query_ && rdma_get_cm_event(channel_.get(), &event) == 0;) {
    const rdma_cm_event_type type = event->event;
    awaits_address_ = type == RDMA_CM_EVENT_ADDR_ERROR && event->status == -ETIMEDOUT;
    rdma_ack_cm_event(event);
    if (type == RDMA_CM_EVENT_ADDR_RESOLVED && rdma_resolve_route(query_.get(), patience.count()) == 0)
      continue;
    if (type == RDMA_CM_EVENT_ROUTE_RESOLVED && query_->route.num_paths > 0) {
      // A host can answer ARP for one port through another, and the route then leads there.
      const Route& route = *query_->route.path_rec;
      const bool joins_our_ports =
          std::bit_cast<rdma::Ip>(route.sgid) == near_gid_ && std::bit_cast<rdma::Ip>(route.dgid) == far_gid_;
      if (joins_our_ports) route_ = route;
    }
    query_.reset();
  }
  if (now >= deadline_) query_.reset();
  return !query_;
}

void RouteQuery::watch(WaitSet& reasons) const {
  if (!query_) return;
  reasons.wake_on_readable(channel_->fd);
  reasons.wake_at(deadline_);
}

}  // namespace gradwire::verbs
