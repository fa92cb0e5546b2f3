#include "transport/verbs/route.hpp"

#include <bit>
#include <cerrno>

#include "transport/verbs/adapter.hpp"

namespace gradwire::verbs {
namespace {

// The kernel can miss a quick answer to ARP, and then notices it only at the timeout, so tries are short.
// Together they last until ARP has asked a second time.
constexpr int address_try_ms = 100;
constexpr int address_tries = 12;
constexpr std::chrono::milliseconds patience{1000};

std::optional<Address> address_of(const rdma::End& end) {
  const std::optional<rdma::Ip> ip = end.port.is_ethernet ? end.gid.value : end.port.ipoib;
  if (!ip || rdma::is_link_local(*ip)) return std::nullopt;
  return Address::numeric({rdma::to_string(*ip)});
}

}  // namespace

RouteQuery::RouteQuery(const rdma::End& near, const rdma::End& far, Instant now)
    : near_gid_(near.gid.value),
      far_gid_(far.gid.value),
      from_(address_of(near)),
      to_(address_of(far)),
      deadline_(now + patience) {
  if (!from_ || !to_) return;
  channel_.reset(rdma_create_event_channel());
  rdma_cm_id* query = nullptr;
  if (!channel_ || rdma_create_id(channel_.get(), &query, nullptr, RDMA_PS_TCP) != 0) return;
  query_.reset(query);
  stop_blocking(channel_->fd);
  if (!ask_for_address()) query_.reset();
}

// The source address holds the query to our port, where several are on one subnet.
bool RouteQuery::ask_for_address() {
  return rdma_resolve_addr(query_.get(), const_cast<sockaddr*>(from_->get()),
                           const_cast<sockaddr*>(to_->get()), address_try_ms) == 0;
}

bool RouteQuery::progress(Instant now) {
  for (rdma_cm_event* event = nullptr; query_ && rdma_get_cm_event(channel_.get(), &event) == 0;) {
    const rdma_cm_event_type type = event->event;
    unanswered_tries_ =
        type == RDMA_CM_EVENT_ADDR_ERROR && event->status == -ETIMEDOUT ? unanswered_tries_ + 1 : 0;
    rdma_ack_cm_event(event);
    deadline_ = now + patience;
    if (unanswered_tries_ > 0 && !met_silence() && ask_for_address()) continue;
    if (type == RDMA_CM_EVENT_ADDR_RESOLVED && rdma_resolve_route(query_.get(), patience.count()) == 0)
      continue;
    if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) take_route();
    query_.reset();
  }
  if (now >= deadline_) query_.reset();
  return !query_;
}

// A host can answer ARP for one port through another, and the route then leads there.
void RouteQuery::take_route() {
  if (query_->route.num_paths == 0) return;
  const Route& route = *query_->route.path_rec;
  if (std::bit_cast<rdma::Ip>(route.sgid) == near_gid_ && std::bit_cast<rdma::Ip>(route.dgid) == far_gid_)
    route_ = route;
}

// Tries are counted, not time, so that a process that was held up does not blame the network.
bool RouteQuery::met_silence() const { return unanswered_tries_ == address_tries; }

void RouteQuery::watch(WaitSet& reasons) const {
  if (!query_) return;
  reasons.wake_on_readable(channel_->fd);
  reasons.wake_at(deadline_);
}

}  // namespace gradwire::verbs
