#include "cluster/registrar.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/host.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;

constexpr Duration news_interval = 100ms;
// Ranks that are only just starting would otherwise find nobody, and wait out their whole timeout.
constexpr Duration linger_after_mismatch = 3s;
constexpr std::size_t max_listed_ranges = 32;

Fault mismatch(std::string message) { return {.kind = Fault::Kind::mismatch, .message = std::move(message)}; }

}  // namespace

Registrar::Registrar(std::unique_ptr<Listener> listener, const JobConfig& config, Instant now,
                     Duration notice)
    : config_(config),
      size_(static_cast<std::size_t>(config.identity.size)),
      lobby_(std::in_place, std::move(listener), config.identity, config.peer_timeout),
      next_news_(now),
      earliest_start_(now + notice) {}

void Registrar::progress(Instant now) {
  if (lobby_) {
    for (auto& [hello, channel] : lobby_->progress(now)) entrants_.push_back({hello, std::move(channel)});
  }
  entrants_.remove_if([&](Entrant& entrant) { return !serve(entrant, now); });
  if (invitation_) return pass_invitation_on();
  if (fault_) {
    finished_ = now >= linger_until_;
    return;
  }
  if (lobby_) deal_ranks();
  if (lobby_ && enrolled_.size() == size_ && now >= earliest_start_) announce_assembly();
  if (lobby_ && has_news_ && now >= next_news_) announce_missing(now);
  if (cards_ < size_) return;
  if (roster_pages_.empty()) write_roster();
  // Each rank hangs up once it has the roster.
  finished_ = true;
  for (Entrant& entrant : entrants_) finished_ &= send_roster(entrant);
}

void Registrar::watch(WaitSet& reasons) {
  if (lobby_) lobby_->watch(reasons);
  for (Entrant& entrant : entrants_) entrant.channel->watch(reasons);
  if (fault_) {
    reasons.wake_at(linger_until_);
  } else if (lobby_ && has_news_) {
    reasons.wake_at(next_news_);
  } else if (lobby_ && enrolled_.size() == size_) {
    reasons.wake_at(earliest_start_);
  }
}

// Returns whether the entrant is still there.
bool Registrar::serve(Entrant& entrant, Instant now) {
  while (const std::optional<wire::Message> message = entrant.channel->receive()) {
    if (message->has_join() && !entrant.join) {
      entrant.join = message->join();
      enrol(entrant, now);
    } else if (message->has_card() && !lobby_ && entrant.rank && !entrant.card) {
      entrant.card = message->card();
      ++cards_;
    } else if (message->has_invitation() && lobby_) {
      invitation_ = message;
    } else if (message->has_fault() && !lobby_) {
      give_up(to_fault(message->fault()), now);
    }
  }
  if (entrant.channel->failure().empty()) return true;
  if (!entrant.rank) return false;

  // Until all have joined, a rank that leaves is merely missing again, and can be restarted.
  const int rank = *entrant.rank;
  enrolled_.erase(rank);
  has_news_ = true;
  if (!lobby_ && roster_pages_.empty()) {
    const std::string name = name_of_rank(rank, config_.identity.workers());
    give_up(lost_rank(rank, fmt::format("{} ({})", name, entrant.join->process()), "it left while joining"),
            now);
  }
  return false;
}

void Registrar::enrol(Entrant& entrant, Instant now) {
  if (fault_) return entrant.channel->send(*fault_);
  if (const std::optional<Fault> objection = objection_to(entrant)) {
    give_up(*objection, now);
    linger_until_ = now + linger_after_mismatch;
    return;
  }
  if (entrant.join->wish() != wire::Join::AS_IN_HELLO) return;
  entrant.rank = entrant.hello.rank();
  enrolled_[*entrant.rank] = &entrant;
  has_news_ = true;
}

// Whoever gets none waits for one to leave.
void Registrar::deal_ranks() {
  for (Entrant& entrant : entrants_) {
    if (!entrant.join || entrant.rank) continue;
    entrant.rank = free_rank_for(entrant.join->wish());
    if (!entrant.rank) continue;
    enrolled_[*entrant.rank] = &entrant;
    has_news_ = true;
  }
}

// Rank 0 is this process, which may be the last to join.
std::optional<int> Registrar::free_rank_for(wire::Join::Wish wish) const {
  const Identity& self = config_.identity;
  const int end = wish == wire::Join::ANY_WORKER ? self.workers() : self.size;
  for (int rank = wish == wire::Join::ANY_SERVER ? self.workers() : 1; rank < end; ++rank) {
    if (!enrolled_.contains(rank)) return rank;
  }
  return std::nullopt;
}

std::optional<Fault> Registrar::objection_to(const Entrant& entrant) const {
  const int rank = entrant.hello.rank();
  const wire::Join& join = *entrant.join;
  if (join.servers() < 0 || entrant.hello.size() < join.servers())
    return mismatch(fmt::format("a process ({}) counts {} servers among {} ranks", join.process(),
                                join.servers(), entrant.hello.size()));
  const int workers = entrant.hello.size() - join.servers();
  const bool has_rank = join.wish() == wire::Join::AS_IN_HELLO;
  const std::string name = has_rank ? name_of_rank(rank, workers) : "another process";
  const auto differs = [&](std::string_view what, int own, int theirs) {
    return mismatch(fmt::format("{} is {} on rank 0 ({}), but {} on {} ({})", what, own,
                                describe_this_process(), theirs, name, join.process()));
  };
  const Identity& self = config_.identity;
  if (workers != self.workers() || rank < 0 || rank >= entrant.hello.size())
    return differs("the world size", self.workers(), workers);
  if (join.servers() != self.servers) return differs("the number of servers", self.servers, join.servers());
  if (join.replicas() != config_.replicas)
    return differs("the number of replicas", config_.replicas, join.replicas());
  if (!has_rank) return std::nullopt;
  const auto rival = enrolled_.find(rank);
  if (rival == enrolled_.end() && (rank != 0 || join.hosts_rendezvous())) return std::nullopt;
  return mismatch(fmt::format(
      "two processes claim to be {}: ({}) and ({})", name,
      rival == enrolled_.end() ? describe_this_process() : rival->second->join->process(), join.process()));
}

// This is a rank 0 that was started again. Those who dial later find the running job at this port.
void Registrar::pass_invitation_on() {
  const auto is_rank_0 = [](const Entrant& entrant) {
    return entrant.join && entrant.join->hosts_rendezvous();
  };
  if (finished_ || std::ranges::none_of(entrants_, is_rank_0)) return;
  lobby_.reset();
  for (Entrant& entrant : entrants_) entrant.channel->send(*invitation_);
  finished_ = true;
}

void Registrar::give_up(const Fault& fault, Instant now) {
  if (fault_ || !roster_pages_.empty()) return;
  fault_ = fault;
  linger_until_ = now;
  for (Entrant& entrant : entrants_) {
    if (entrant.join) entrant.channel->send(fault);
  }
}

std::string Registrar::missing() const {
  if (!lobby_) return "";
  const Identity& self = config_.identity;
  const std::string workers = missing_among(0, self.workers(), "rank");
  const std::string servers = missing_among(self.workers(), self.size, "server");
  return workers + (workers.empty() || servers.empty() ? "" : " and ") + servers;
}

// Each role counts from 0.
std::string Registrar::missing_among(int begin, int end, std::string_view noun) const {
  std::vector<std::string> ranges;
  int first = 0;
  int count = 0;
  const auto close_range_before = [&](int next) {
    if (next - first == 1) ranges.push_back(std::to_string(first));
    if (next - first > 1) ranges.push_back(fmt::format("{}-{}", first, next - 1));
    count += next - first;
    first = next + 1;
  };
  for (const auto& entry : enrolled_) {
    if (entry.first >= begin && entry.first < end) close_range_before(entry.first - begin);
  }
  close_range_before(end - begin);
  if (ranges.size() > max_listed_ranges) {
    ranges.resize(max_listed_ranges);
    ranges.emplace_back("and more");
  }
  return count == 0 ? "" : fmt::format("{}{} {}", noun, count == 1 ? "" : "s", fmt::join(ranges, ", "));
}

void Registrar::announce_missing(Instant now) {
  has_news_ = false;
  next_news_ = now + news_interval;
  wire::Message message;
  message.set_missing(missing());
  send_to_all(message);
}

void Registrar::announce_assembly() {
  // With the port closed first, a rank that connects a second time cannot run into this rendezvous.
  lobby_.reset();
  entrants_.remove_if([](const Entrant& entrant) { return !entrant.rank; });
  wire::Message message;
  for (Entrant& entrant : entrants_) {
    if (entrant.join->wish() == wire::Join::AS_IN_HELLO) continue;
    message.set_dealt_rank(*entrant.rank);
    entrant.channel->send(message);
  }
  message.set_assembled("");
  for (const Entrant& entrant : entrants_) {
    const std::optional<Address> dialled = Address::numeric({entrant.join->dialled_host()});
    if (dialled && !dialled->is_loopback() && !dialled->is_unspecified())
      message.set_assembled(entrant.join->dialled_host());
  }
  send_to_all(message);
}

void Registrar::write_roster() {
  wire::Message message;
  wire::RosterPage& page = *message.mutable_roster_page();
  page.set_session(make_nonce());
  for (const auto& [rank, entrant] : enrolled_) {
    *page.add_cards() = *entrant->card;
    if (page.ByteSizeLong() < max_control_bytes / 2 && std::cmp_less(rank + 1, size_)) continue;
    roster_pages_.push_back(message.SerializeAsString());
    page.clear_cards();
  }
}

// A page at a time, or a whole roster would wait here for each rank. Returns whether all have gone.
bool Registrar::send_roster(Entrant& entrant) {
  while (entrant.channel->flush()) {
    if (entrant.pages_sent == roster_pages_.size()) return true;
    entrant.channel->send_bytes(roster_pages_[entrant.pages_sent++]);
  }
  return false;
}

void Registrar::send_to_all(const wire::Message& message) {
  for (const auto& entry : enrolled_) entry.second->channel->send(message);
}

}  // namespace gradwire
