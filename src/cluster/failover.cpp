#include "cluster/failover.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;
using Leg = wire::Leg;

// Breaks in a row, with no message between them, after which a link shuns their transport, and gives up.
constexpr int breaks_of_a_transport = 3;
constexpr int max_breaks = 10;
// After this long, a link's past no longer counts against it.
constexpr Duration calm = 10min;
// Between tries for a better path. It doubles, so that a flapping one is not taken too often.
constexpr Duration shortest_pause = 1s;
constexpr Duration longest_pause = 32s;
// The payloads' link is made first, and is accepted no more than a moment after its receipts'.
constexpr Duration patience_with_payloads = 1s;
// One cause breaks many links.
constexpr Duration quiet_after_warning = 1min;

}  // namespace

Failover::Failover(Switchboard& switchboard, const std::vector<Carrier>& carriers, const Roster& roster,
                   int self, Duration patience, Hooks hooks)
    : switchboard_(switchboard),
      carriers_(carriers),
      roster_(roster),
      self_(self),
      patience_(patience),
      hooks_(std::move(hooks)) {}

Failover::~Failover() {
  for (const auto& entry : charges_) entry.second.conduit->leave();
}

std::vector<Switchboard::Outcome> Failover::progress(Instant now) {
  std::vector<Outcome> outcomes;
  for (Outcome& outcome : switchboard_.progress(now)) {
    const bool is_control = owner_of(outcome.context) == control_context;
    const bool is_new_link =
        outcome.channel && outcome.leg.kind() == Leg::PAYLOADS && outcome.leg.link() == 0;
    // Within a host only an adapter can fail, so without one copies and receipts would be in vain.
    const bool is_local = is_new_link && roster_[outcome.peer].host_id == roster_[self_].host_id &&
                          !carriers_[outcome.carrier].transport->capabilities().bypasses_kernel;
    if (!is_control && is_local) outcome.link = std::exchange(outcome.channel, nullptr)->release();
    if (is_control || is_local ||
        (outcome.was_dialled ? hear_of_dialled(outcome, now) : hear_of_accepted(outcome, now)))
      outcomes.push_back(std::move(outcome));
  }
  due_ = Instant::max();
  for (auto entry = charges_.begin(); entry != charges_.end();)
    entry = attend(entry->first, entry->second, now) ? std::next(entry) : charges_.erase(entry);
  std::erase_if(halves_, [&](const auto& entry) { return now >= entry.second.expires; });
  for (const auto& entry : halves_) due_ = std::min(due_, entry.second.expires);
  if (std::exchange(has_touched_links_, false)) hooks_.wake_owners();
  return outcomes;
}

void Failover::watch(WaitSet& reasons) {
  switchboard_.watch(reasons);
  reasons.wake_at(due_);
}

Capabilities Failover::capabilities_of(const Transport& transport) {
  Capabilities capabilities = transport.capabilities();
  // Any other link may lie in a conduit, which honours no reader.
  capabilities.shows_in_place &= capabilities.same_host_only && !capabilities.bypasses_kernel;
  return capabilities;
}

std::set<std::string_view> Failover::transports() const {
  std::set<std::string_view> names;
  for (const auto& entry : charges_) names.insert(carriers_[entry.second.present.carrier].transport->name());
  return names;
}

bool Failover::is_lingering() const {
  return std::ranges::any_of(charges_, [](const auto& entry) { return entry.second.conduit->is_released(); });
}

// These return whether the outcome is one for the session.
bool Failover::hear_of_dialled(Outcome& outcome, Instant now) {
  const Leg& leg = outcome.leg;
  if (leg.link() == 0) {
    if (!outcome.channel) return true;
    const Key key{outcome.context, outcome.peer, leg.serial()};
    Way way{leg.serial(), outcome.carrier, 0, std::exchange(outcome.channel, nullptr)->release()};
    way.rails = way.payloads->rails();
    Charge& charge = open(key, way, outcome);
    charge.errand = Charge::Errand::first_path;
    ask_for_receipts(key, charge, std::move(way));
    charge.undelivered = std::move(outcome);
    return false;
  }
  const Key key{outcome.context, outcome.peer, leg.link()};
  const auto found = charges_.find(key);
  if (found == charges_.end()) return false;
  Charge& charge = found->second;
  const bool is_present_alarm = leg.kind() == Leg::ALARM && leg.serial() == charge.present.serial;
  if (leg.kind() == Leg::PAYLOADS) {
    hear_of_payloads(key, charge, outcome, now);
  } else if (!outcome.channel && (leg.kind() == Leg::RECEIPTS || is_present_alarm)) {
    end_errand(key, charge, outcome.obstacles, now);
  } else if (leg.kind() == Leg::RECEIPTS) {
    charge.next.receipts = outcome.channel->release();
    announce(key, charge, now);
    adopt(charge, std::move(charge.next), now);
    if (charge.alarm.serial() >= charge.present.serial) charge.conduit->doubt(charge.alarm.cause());
    if (charge.present.carrier != charge.home.carrier || charge.present.rails < charge.home.rails)
      charge.due = now + charge.pause;
  }
  if (!charge.undelivered || charge.errand == Charge::Errand::first_path) return false;
  outcome = *std::exchange(charge.undelivered, std::nullopt);
  return true;
}

void Failover::hear_of_payloads(const Key& key, Charge& charge, Outcome& outcome, Instant now) {
  if (!outcome.channel) return end_errand(key, charge, outcome.obstacles, now);
  Way way{outcome.leg.serial(), outcome.carrier, 0, outcome.channel->release()};
  way.rails = way.payloads->rails();
  const bool is_better = way.carrier < charge.present.carrier || way.rails > charge.present.rails;
  if (charge.errand == Charge::Errand::returning && !is_better) return end_errand(key, charge, "", now);
  ask_for_receipts(key, charge, std::move(way));
}

bool Failover::hear_of_accepted(Outcome& outcome, Instant now) {
  const Leg& leg = outcome.leg;
  if (leg.kind() == Leg::PAYLOADS || leg.kind() == Leg::RECEIPTS) return pair_up(outcome, now);
  const Key key{outcome.context, outcome.peer, leg.link()};
  const auto found = charges_.find(key);
  if (leg.kind() == Leg::ALARM && (found == charges_.end() || found->second.status.is_final)) {
    call(key, Leg::FAREWELL, 0, "");
  } else if (found != charges_.end()) {
    Charge& charge = found->second;
    has_touched_links_ = true;
    if (leg.kind() == Leg::FAREWELL) {
      charge.conduit->give_up(leg.cause());
      charge.due = now;
    } else if (leg.serial() >= charge.present.serial) {
      charge.alarm = leg;  // it may be about a path that this end has yet to adopt
      charge.conduit->doubt(leg.cause());
    }
  }
  return false;
}

bool Failover::pair_up(Outcome& outcome, Instant now) {
  const auto entry = halves_.try_emplace({outcome.peer, outcome.leg.serial()}).first;
  Half& half = entry->second;
  std::unique_ptr<Link> link = std::exchange(outcome.channel, nullptr)->release();
  if (outcome.leg.kind() == Leg::PAYLOADS) {
    half.way.serial = outcome.leg.serial();
    half.way.carrier = outcome.carrier;
    half.way.payloads = std::move(link);
  } else {
    half.leg = outcome.leg;
    half.way.receipts = std::move(link);
  }
  half.expires = now + (half.way.payloads ? patience_ : patience_with_payloads);
  if (!half.way.payloads || !half.way.receipts) return false;

  auto [way, leg, expires] = std::move(halves_.extract(entry).mapped());
  const Key key{outcome.context, outcome.peer, leg.link()};
  if (const auto found = charges_.find(key); found != charges_.end()) {
    if (way.serial > found->second.present.serial) adopt(found->second, std::move(way), now);
  } else if (leg.is_new()) {
    Charge& charge = open(key, way, outcome);
    adopt(charge, std::move(way), now);
  } else {
    call(key, Leg::FAREWELL, 0, "");
  }
  return outcome.link != nullptr;
}

Failover::Charge& Failover::open(const Key& key, const Way& way, Outcome& outcome) {
  Charge& charge = charges_[key];
  charge.conduit = std::make_shared<failover::Conduit>(hooks_.wake_keeper);
  charge.home = {way.serial, way.carrier, way.rails};
  charge.present.carrier = outcome.carrier = way.carrier;
  outcome.link = failover::Conduit::link_of(charge.conduit);
  return charge;
}

void Failover::adopt(Charge& charge, Way way, Instant now) {
  charge.conduit->adopt({std::move(way.payloads), std::move(way.receipts),
                         carriers_[way.carrier].transport->capabilities(),
                         way.carrier == charge.home.carrier});
  charge.present = std::move(way);
  charge.errand = Charge::Errand::none;
  charge.due = Instant::max();
  charge.adopted_at = now;
}

void Failover::announce(const Key& key, const Charge& charge, Instant now) {
  if (charge.errand == Charge::Errand::first_path) return;
  const Link& payloads = *charge.next.payloads;
  std::string path(carriers_[charge.next.carrier].transport->name());
  if (!payloads.route().empty()) path += fmt::format(" ({})", payloads.route());
  const std::string link =
      fmt::format("the link from {} to {}", roster_.name(self_), roster_.describe(key.peer));
  if (charge.errand == Charge::Errand::returning) return log(LogLevel::info, "{} is back on {}", link, path);
  std::string news = fmt::format("{} broke, and goes on over {}: {}", link, path, charge.status.trouble);
  // A transport that leaves out an adapter says so itself.
  const bool is_news = std::exchange(quiet_until_, now + quiet_after_warning) <= now;
  if (!is_news || !payloads.lost_path().empty()) return log(LogLevel::info, "{}", news);
  warnings_.push_back(std::move(news));
}

// Returns whether the link is still there.
bool Failover::attend(const Key& key, Charge& charge, Instant now) {
  if (charge.conduit->wants_keeper() || now >= charge.due) {
    charge.status = charge.conduit->tend();
    has_touched_links_ = true;
    if (charge.status.is_closed) {
      // In the middle of a move the goodbye may have had no path, and the peer would wait for a new one.
      if (charge.errand != Charge::Errand::none) call(key, Leg::FAREWELL, 0, "The peer has closed the link");
      return false;
    }
    if (charge.status.is_final) {
      charge.due = Instant::max();
    } else if (!charge.status.trouble.empty() && charge.errand == Charge::Errand::none) {
      mend(key, charge, now);
    } else if (now >= charge.due && dials(key)) {
      charge.errand = Charge::Errand::returning;
      charge.due = Instant::max();
      switchboard_.redial(key.context, key.peer, key.link, charge.home.carrier, charge.home.carrier + 1);
    } else if (now >= charge.due) {
      give_up(key, charge, "The peer made no new path");
    }
    // The owner may take the event that this thread would sleep on. So it polls, ever more slowly.
    if (charge.status.is_restless)
      due_ = std::min(due_, now + std::clamp<Duration>((now - charge.adopted_at) / 4, 1ms, 50ms));
  }
  due_ = std::min(due_, charge.due);
  return true;
}

void Failover::mend(const Key& key, Charge& charge, Instant now) {
  charge.errand = Charge::Errand::mending;
  if (!dials(key)) {
    // The peer may be in the middle of an attempt, and each takes a handshake for each carrier and one more.
    charge.due = now + 2 * static_cast<int>(carriers_.size() + 1) * patience_;
    return call(key, Leg::ALARM, charge.present.serial, charge.status.trouble);
  }
  const bool was_calm = charge.breaks == 0 || now - charge.broke_at > calm;
  if (std::exchange(charge.arrivals_at_break, charge.status.arrivals) != charge.status.arrivals || was_calm)
    charge.breaks = 0;
  charge.broke_at = now;
  charge.due = Instant::max();
  charge.pause = was_calm ? shortest_pause : std::min(2 * charge.pause, longest_pause);
  if (++charge.breaks > max_breaks)
    return give_up(key, charge, fmt::format("It broke {} times in a row", charge.breaks));
  const std::size_t carrier = charge.present.carrier;
  const bool shuns =
      charge.breaks >= breaks_of_a_transport && switchboard_.has_carrier_after(key.peer, carrier);
  switchboard_.redial(key.context, key.peer, key.link, shuns ? carrier + 1 : carrier, carriers_.size());
}

void Failover::end_errand(const Key& key, Charge& charge, const std::string& obstacles, Instant now) {
  charge.next = {};
  charge.conduit->expect_path(false);
  if (std::exchange(charge.errand, Charge::Errand::none) != Charge::Errand::returning)
    return give_up(key, charge, fmt::format("No new path could be made: {}", obstacles));
  charge.pause = std::min(2 * charge.pause, longest_pause);
  charge.due = now + charge.pause;
}

void Failover::give_up(const Key& key, Charge& charge, const std::string& reason) {
  charge.conduit->give_up(reason);
  charge.due = Instant{};
  call(key, Leg::FAREWELL, 0, reason);
}

void Failover::ask_for_receipts(const Key& key, Charge& charge, Way way) {
  charge.conduit->expect_path(true);
  Leg leg;
  leg.set_kind(Leg::RECEIPTS);
  leg.set_link(key.link);
  leg.set_serial(way.serial);
  leg.set_is_new(!charge.status.has_met_peer);
  charge.next = std::move(way);
  switchboard_.call(key.context, key.peer, leg);
}

void Failover::call(const Key& key, Leg::Kind kind, std::uint64_t serial, const std::string& cause) {
  Leg leg;
  leg.set_kind(kind);
  leg.set_link(key.link);
  leg.set_serial(serial);
  leg.set_cause(cause.substr(0, max_fault_bytes));
  switchboard_.call(key.context, key.peer, leg);
}

}  // namespace gradwire
