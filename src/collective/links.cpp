#include "collective/links.hpp"

#include <bit>
#include <utility>

namespace gradwire {

bool Links::ask_for(int peer) {
  Connection& connection = connections_[static_cast<std::size_t>(peer)];
  connection = peers_.take_connection(peer).value_or(Connection{});
  return connection.link != nullptr;
}

void Links::ask_for_all(const RankSchedule& schedule) {
  for (const Round& round : schedule.rounds) {
    if (round.send.count() > 0) to(round.send.peer);
    if (round.receive.count() > 0) to(round.receive.peer);
  }
}

void Links::report_wrong_message(int peer, const Transfer& receive, const Envelope& expected) {
  is_stuck_ = true;
  if (receive.envelope == expected) return peers_.report_broken_link(peer, "a message had the wrong length");
  peers_.report_mismatch(peer, std::bit_cast<Signature>(expected),
                         std::bit_cast<Signature>(receive.envelope));
}

void Links::report_failure(int peer) {
  if (!std::exchange(is_stuck_, true)) peers_.report_broken_link(peer, to(peer)->link->failure());
}

void Links::cancel() {
  is_stuck_ = true;
  connections_.clear();
}

}  // namespace gradwire
