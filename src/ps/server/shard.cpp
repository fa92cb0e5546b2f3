#include "ps/server/shard.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace gradwire::ps {

void Shard::meet_partner(Connection connection) {
  met_partner_ = true;
  if (is_replica_) {
    guests_.emplace_back(std::move(connection), std::nullopt, ledger_);
  } else {
    ledger_.line_to_replica().use(std::move(connection));
  }
}

void Shard::go_on_alone() {
  is_replica_ = false;
  guests_.remove_if([](const Guest& guest) { return !guest.worker(); });
  ledger_.go_on_alone();
}

void Shard::end_era() {
  guests_.clear();
  met_partner_ = false;
  ledger_.end_era();
}

bool Shard::progress() {
  bool moved = false;
  for (Guest& guest : guests_) moved |= guest.progress(!is_replica_ || !guest.worker());
  moved |= ledger_.progress();
  if (!moved) return false;
  see_off_leavers();
  // Each in turn gets the first pick of the pieces.
  if (!guests_.empty()) guests_.splice(guests_.end(), guests_, guests_.begin());
  return true;
}

void Shard::watch(WaitSet& reasons) {
  for (Guest& guest : guests_) guest.watch(reasons);
  ledger_.line_to_replica().watch(reasons);
}

// Each copy goes by its own links. To a primary that has been replaced, all clients seem to have gone.
void Shard::see_off_leavers() {
  std::set<std::uint64_t> clients;
  guests_.remove_if([&](const Guest& guest) {
    if (guest.has_left() && guest.worker()) clients.insert(guest.worker()->client);
    return guest.has_left();
  });
  for (const std::uint64_t client : clients) {
    const auto belongs = [&](const Guest& guest) {
      return guest.worker() && guest.worker()->client == client;
    };
    if (std::ranges::none_of(guests_, belongs)) ledger_.drop(client);
  }
}

}  // namespace gradwire::ps
