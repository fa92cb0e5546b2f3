#include "cluster/council/council.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/random.hpp"
#include "cluster/neighbours.hpp"

namespace gradwire {
namespace {

using wire::Standing;

// A ballot is a round, and below it the proposer's id.
std::uint64_t ballot_after(std::uint64_t ballot, SeatId id) {
  return ((ballot >> 32U) + 1) << 32U | static_cast<std::uint32_t>(id);
}
SeatId proposer_of(std::uint64_t ballot) { return static_cast<SeatId>(ballot); }

/// The places that keep in touch with `place` all the time. In a small job one survivor has then seen all
/// exits.
std::vector<int> witnesses_of(int place, int size) {
  constexpr int most_for_all_pairs = 16;
  if (size > most_for_all_pairs) return neighbours_of(place, size);
  std::vector<int> others(static_cast<std::size_t>(size));
  std::iota(others.begin(), others.end(), 0);
  std::erase(others, place);
  return others;
}

}  // namespace

Council::Council(Contacts::Surroundings surroundings, const Identity& self, wire::View view,
                 const Timeouts& timeouts, Instant now)
    : id_(self.rank), timeouts_(timeouts), contacts_(std::move(surroundings), self, timeouts.silence, now) {
  adopt(std::move(view));
  seek_contacts(now);
  publish();
}

void Council::progress(Instant now) {
  due_ = Instant::max();
  for (auto& [from, message] : contacts_.progress(now, greeting())) {
    if (message.has_view() && message.view().era() > view_.era()) adopt(message.view());
    if (message.has_standing()) read(from, message.standing(), now);
  }
  // One that decides alone needs no answer to get from one phase to the next.
  for (int phase = 0; phase < 3; ++phase) {
    take_stock();
    if (own_.is_troubled() && proposer() == id_) propose(now);
    publish();
  }
  seek_contacts(now);
}

void Council::watch(WaitSet& reasons) {
  contacts_.watch(reasons);
  reasons.wake_at(due_);
}

void Council::wish(Wish wish, std::optional<SeatId> blamed, Instant now) {
  own_.set_wish(wish);
  if (blamed) own_.set_blamed(*blamed);
  if (place()) own_.set_is_troubled(true);
  if (!had_seat_) own_.set_applicant_handle(contacts_.own_handle());
  wished_at_ = now;
  publish();
}

void Council::announce_meeting(const Handle& handle) {
  own_.set_meeting(handle);
  publish();
}

void Council::leave() {
  wire::Message message;
  message.set_goodbye(true);
  contacts_.send_to_all(message);
}

bool Council::is_settled() const {
  return !place() || std::ranges::none_of(witnesses_of(*place(), view_.seats_size()), [&](int neighbour) {
    return contacts_.presence(view_.seats(neighbour).id()) == Presence::unknown;
  });
}

bool Council::has_heard_goodbye() const {
  return std::ranges::any_of(view_.seats(), [&](const wire::Seat& seat) {
    return !seat.is_server() && contacts_.has_said_goodbye(seat.id());
  });
}

bool Council::have_all_answered_since(Instant instant) const {
  return std::ranges::all_of(view_.seats(), [&](const wire::Seat& seat) {
    return seat.id() == id_ || contacts_.has_answered_since(seat.id(), instant);
  });
}

std::vector<SeatId> Council::absentees() const { return {absent_.begin(), absent_.end()}; }

bool Council::is_hopeless(Instant now) const {
  Ids may_answer;
  for (const wire::Seat& seat : view_.seats()) {
    if (contacts_.presence(seat.id()) < Presence::gone) may_answer.insert(seat.id());
  }
  if (!place() || !is_worker(id_)) {
    if (std::ranges::none_of(may_answer, [&](SeatId id) { return is_worker(id); })) return true;
    if (!place()) return false;
  }
  // After that long, no member can still turn out to have witnessed an exit.
  const bool is_certain = own_.wish() != Standing::NONE && now - wished_at_ >= timeouts_.silence;
  return is_certain &&
         std::ranges::all_of(may_answer, [&](SeatId id) { return standing_of(id) != nullptr; }) &&
         !is_majority(may_answer);
}

std::vector<wire::Seat> Council::applicants() const {
  std::vector<wire::Seat> seats;
  for (const auto& [id, standing] : standings_) {
    if (standing.applicant_handle().empty() || place_of(id) || contacts_.presence(id) != Presence::present)
      continue;
    seats.emplace_back().set_id(id);
    seats.back().set_handle(standing.applicant_handle());
  }
  return seats;
}

std::optional<int> Council::place_of(SeatId id) const {
  const auto found = std::ranges::find(view_.seats(), id, &wire::Seat::id);
  if (found == view_.seats().end()) return std::nullopt;
  return static_cast<int>(found - view_.seats().begin());
}

// Null unless it is of this era, and from a process that still answers.
const Standing* Council::standing_of(SeatId id) const {
  if (id == id_) return &own_;
  const auto found = standings_.find(id);
  const bool counts = found != standings_.end() && found->second.era() == view_.era() &&
                      contacts_.presence(id) == Presence::present;
  return counts ? &found->second : nullptr;
}

std::optional<SeatId> Council::proposer() const {
  for (const wire::Seat& seat : view_.seats()) {
    if (!is_absent(seat.id())) return seat.id();
  }
  return std::nullopt;
}

void Council::adopt(wire::View view) {
  view_ = std::move(view);
  had_seat_ |= place().has_value();
  Standing fresh;
  fresh.set_era(view_.era());
  if (!had_seat_) fresh.set_applicant_handle(own_.applicant_handle());
  own_ = std::move(fresh);
  ballot_ = 0;
  yields_until_ = {};
  majority_since_.reset();
  contacts_.expect(view_.seats_size());
  wire::Message message;
  *message.mutable_view() = view_;
  contacts_.send_to_all(message);
  contacts_.forget_all_but([&](SeatId id) { return place_of(id).has_value(); });
  std::erase_if(standings_, [&](const auto& entry) {
    return contacts_.presence(entry.first) == Presence::unknown && !place_of(entry.first);
  });
}

void Council::read(SeatId from, const Standing& standing, Instant now) {
  if (Standing& known = standings_[from]; standing.version() > known.version()) known = standing;
  if (!standing.applicant_handle().empty()) contacts_.seek(from, standing.applicant_handle(), now);
  if (standing.era() != view_.era() || !place() || !place_of(from)) return;
  if (standing.is_troubled()) own_.set_is_troubled(true);
  if (own_.meeting().empty()) own_.set_meeting(standing.meeting());
  if (standing.promised() > own_.promised()) {
    own_.set_promised(standing.promised());
    // Of unequal length, so that two proposers do not outbid each other for ever.
    const Duration turn = timeouts_.silence / 16;
    yields_until_ = now + turn * (1 + random_word(standing.promised(), static_cast<std::uint64_t>(id_)) % 4);
  }
  // Even one that comes too late for a vote must be passed on: its voters may since have exited.
  if (standing.proposal_ballot() > own_.proposal_ballot()) {
    own_.set_proposal_ballot(standing.proposal_ballot());
    *own_.mutable_proposal() = standing.proposal();
  }
}

void Council::take_stock() {
  own_.clear_absent();
  own_.clear_exited();
  absent_.clear();
  for (const wire::Seat& seat : view_.seats()) {
    const Presence presence = contacts_.presence(seat.id());
    if (presence > Presence::present) own_.add_absent(seat.id());
    if (presence == Presence::exited) own_.add_exited(seat.id());
  }
  absent_.insert(own_.absent().begin(), own_.absent().end());  // a newcomer has no seat to speak from
  // Another's word saves waiting out the same silence again.
  for (const wire::Seat& seat : view_.seats()) {
    const Standing* standing = standing_of(seat.id());
    if (standing == nullptr) continue;
    for (const SeatId id : standing->absent()) {
      if (id != id_ && contacts_.presence(id) != Presence::present) absent_.insert(id);
    }
  }
}

void Council::seek_contacts(Instant now) {
  const auto seek = [&](const wire::Seat& seat, Duration delay) {
    if (seat.id() != id_) contacts_.seek(seat.id(), seat.handle(), now, delay);
  };
  const std::optional<int> own = place();
  if (own) {
    for (const int neighbour : witnesses_of(*own, view_.seats_size()))
      seek(view_.seats(neighbour), neighbour < *own ? Duration{} : timeouts_.silence / 8);
  }
  if (own ? !own_.is_troubled() : had_seat_) return;
  const std::optional<SeatId> first = proposer();
  for (const wire::Seat& seat : view_.seats()) {
    seek(seat, {});
    if (seat.id() == first && first != id_) break;
  }
}

void Council::propose(Instant now) {
  if (ballot_ == 0 || own_.promised() != ballot_) {
    const bool has_rival = own_.promised() != 0 && !is_absent(proposer_of(own_.promised()));
    if (has_rival && now < yields_until_) return;
    ballot_ = ballot_after(own_.promised(), id_);
    own_.set_promised(ballot_);
  } else if (own_.proposal_ballot() == ballot_) {
    if (is_majority(supporters(true))) adopt(own_.proposal());
  } else if (const Ids promised = supporters(false); is_majority(promised)) {
    // An earlier proposal may have been chosen already, so it is the only one that can be.
    if (own_.proposal_ballot() == 0) {
      const std::optional<wire::View> next = next_view(promised, now);
      if (!next) return;
      *own_.mutable_proposal() = *next;
    }
    own_.set_proposal_ballot(ballot_);
  }
}

Council::Ids Council::supporters(bool of_proposal) const {
  Ids ids;
  for (const wire::Seat& seat : view_.seats()) {
    const Standing* standing = standing_of(seat.id());
    if (standing != nullptr && standing->promised() == ballot_ &&
        (!of_proposal || standing->proposal_ballot() == ballot_))
      ids.insert(seat.id());
  }
  return ids;
}

Council::Ids Council::exits_known_to(const Ids& witnesses) const {
  Ids exits;
  for (const SeatId witness : witnesses) {
    if (const Standing* standing = standing_of(witness))
      exits.insert(standing->exited().begin(), standing->exited().end());
  }
  return exits;
}

bool Council::is_worker(SeatId id) const {
  const std::optional<int> place = place_of(id);
  return place && !view_.seats(*place).is_server();
}

// The witness of an exit has taken over that member's promise and proposal, so the member need not count.
// Servers are witnesses too, but abstain: a few workers must not outvote the rest with their help.
bool Council::is_majority(const Ids& members) const {
  const Ids exits = exits_known_to(members);
  int voters = 0;
  int votes = 0;
  for (const wire::Seat& seat : view_.seats()) {
    if (seat.is_server() || exits.contains(seat.id())) continue;
    ++voters;
    votes += members.contains(seat.id()) ? 1 : 0;
  }
  return 2 * votes > voters;
}

// Nothing while some member may yet answer or wish.
std::optional<wire::View> Council::next_view(const Ids& promised, Instant now) {
  Ids staying;
  Ids retired;
  std::map<SeatId, int> blame;
  bool grows = true;
  for (const SeatId id : promised) {
    const Standing& standing = *standing_of(id);
    // A server has no wish of its own: it serves until there is a new view, and goes where the workers go.
    const bool is_server = !is_worker(id);
    if (standing.wish() == Standing::NONE && !is_server) continue;
    staying.insert(id);
    grows &= standing.wish() == Standing::GROW || is_server;
    retired.insert(standing.retired().begin(), standing.retired().end());
    if (standing.has_blamed()) blame[standing.blamed()] += standing.blamed() == id ? view_.seats_size() : 1;
  }
  // Not from the first wish: after one early rank, a bare majority would leave out ranks that are hardly
  // late.
  const bool is_enough = is_majority(staying);
  if (is_enough && !majority_since_) majority_since_ = now;
  const Instant limit = majority_since_.value_or(now) + timeouts_.lateness;
  const bool has_waited = is_enough && now >= limit;
  if (is_enough && !has_waited) due_ = limit;
  for (const wire::Seat& seat : view_.seats()) {
    const SeatId id = seat.id();
    if (!staying.contains(id) && !is_absent(id) && !retired.contains(id) && !has_waited) return std::nullopt;
  }
  if (std::ssize(staying) == view_.seats_size() && !blame.empty()) {
    const auto most = std::max_element(blame.rbegin(), blame.rend(),
                                       [](const auto& a, const auto& b) { return a.second < b.second; });
    staying.erase(most->first);
  }
  std::erase_if(staying, [&](SeatId id) { return retired.contains(id); });
  if (staying.empty()) return std::nullopt;

  wire::View next;
  next.set_era(view_.era() + 1);
  const auto keep = [&](bool servers) {
    for (const wire::Seat& seat : view_.seats()) {
      if (seat.is_server() == servers && staying.contains(seat.id())) *next.add_seats() = seat;
    }
  };
  keep(false);
  std::vector<wire::Seat> newcomers = grows ? applicants() : std::vector<wire::Seat>{};
  newcomers.resize(std::min(newcomers.size(), most_seats - staying.size()));
  next.mutable_seats()->Add(newcomers.begin(), newcomers.end());
  keep(true);
  return next;
}

std::vector<wire::Message> Council::greeting() const {
  std::vector<wire::Message> messages;
  if (view_.era() > 0) *messages.emplace_back().mutable_view() = view_;
  Standing& standing = *messages.emplace_back().mutable_standing() = own_;
  standing.set_version(versions_);
  return messages;
}

// The proposer hears it last: once it can count a vote, this process's neighbours must know of that.
void Council::publish() {
  std::string text = own_.SerializeAsString();
  if (versions_ > 0 && text == published_) return;
  published_ = std::move(text);
  ++versions_;
  contacts_.send_to_all(greeting().back(), proposer_of(own_.promised()));
}

}  // namespace gradwire
