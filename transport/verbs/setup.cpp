#include "transport/verbs/setup.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "transport/verbs/diagnosis.hpp"
#include "transport/verbs/offer.hpp"

namespace gradwire::verbs {
namespace {

using namespace std::chrono_literals;

// An adapter resends only after seconds, and its timeout cannot be changed later. So a lost probe is tried
// again on new queue pairs, which a switch may also send another way.
constexpr std::array<Duration, 3> probe_patience{500ms, 1s, 1500ms};

// One that fits any packet, and one that fills several.
constexpr std::array<std::size_t, 2> probe_sizes{8, small_bytes};

}  // namespace

Setup::Setup(std::shared_ptr<Fabric> fabric, MessageChannel& notes, bool has_dialled)
    : fabric_(std::move(fabric)), notes_(notes), has_dialled_(has_dialled) {}

void Setup::hear(wire::Note note) {
  if (heard_.size() == 2) throw Error(broken_protocol);
  heard_.push_back(std::move(note));
}

bool Setup::progress(Instant now) {
  bool moved = false;
  while (!is_done()) {
    const Step step = step_;
    if (!take_step(now)) break;
    if (step_ == step) step_ = static_cast<Step>(static_cast<int>(step) + 1);
    moved = true;
  }
  return moved;
}

bool Setup::take_step(Instant now) {
  std::optional<wire::Note> note;
  switch (step_) {
    case Step::offer:
      // A health check that connects is told nothing, and costs nothing.
      if (!has_dialled_ && heard_.empty()) return false;
      send_offer();
      return true;
    case Step::await_offer:
      if (!(note = take_note(wire::Note::kOffer))) return false;
      paths_ = find_paths(own_offer_, note->offer(), has_dialled_);
      for (const Path& path : paths_) queries_.emplace_back(path.near, path.far, now);
      return true;
    case Step::route:
      return find_routes(now);
    case Step::make_queues:
      make_rails();
      return true;
    case Step::await_queues:
      if (!(note = take_note(wire::Note::kQueues))) return false;
      connect_rails(note->queues());
      return true;
    case Step::await_connected:
      if (!(note = take_note(wire::Note::kConnected))) return false;
      drop_failed_rails(note->connected());
      send_probes(Clock::now());  // connecting can take a while
      return true;
    case Step::probe:
      return judge_probes(now);
    default:
      if (!(note = take_note(wire::Note::kProbed))) return false;
      if (!start_another_round(note->probed())) drop_failed_rails(note->probed());
      return true;
  }
}

void Setup::watch(WaitSet& reasons) {
  for (const RouteQuery& query : queries_) query.watch(reasons);
  if (step_ != Step::probe) return;
  reasons.wake_at(probe_deadline_);
  for (const auto& rail : rails_) rail->queue_pair().watch(reasons);
}

std::optional<wire::Note> Setup::take_note(wire::Note::BodyCase expected) {
  if (heard_.empty()) return std::nullopt;
  if (heard_.front().body_case() != expected) throw Error(broken_protocol);
  wire::Note note = std::move(heard_.front());
  heard_.pop_front();
  return note;
}

void Setup::send_offer() {
  own_offer_ = make_offer(fabric_->live_ports(), has_dialled_ ? fabric_->next_turn() : 0);
  wire::Note note;
  *note.mutable_offer() = own_offer_;
  notes_.send_bytes(note.SerializeAsString());
}

bool Setup::find_routes(Instant now) {
  const auto ended = std::ranges::count_if(queries_, [&](RouteQuery& query) { return query.progress(now); });
  if (std::cmp_less(ended, queries_.size())) return false;
  for (std::size_t index = 0; index < paths_.size(); ++index) {
    paths_[index].route = queries_[index].route();
    // Connecting would ask again, and block for a second: too long for a thread that has many links to make.
    const bool is_dead = queries_[index].met_silence() && paths_[index].near.port.is_ethernet;
    obstacles_.push_back(is_dead ? explain_no_route("no answer to ARP", paths_[index]) : "");
  }
  queries_.clear();
  return true;
}

void Setup::make_rails() {
  wire::Note note;
  for (const Path& path : paths_) {
    Rail& rail = *rails_.emplace_back(std::make_unique<Rail>(fabric_, path));
    const QueuePair::Address address = rail.queue_pair().address(rail.path());
    wire::Queue& queue = *note.mutable_queues()->add_queues();
    queue.set_number(address.number);
    queue.set_first_packet(address.first_packet);
    queue.set_mtu(address.mtu);
  }
  notes_.send_bytes(note.SerializeAsString());
}

void Setup::connect_rails(const wire::Queues& theirs) {
  if (std::cmp_not_equal(theirs.queues_size(), rails_.size())) throw Error(broken_protocol);
  for (std::size_t index = 0; index < rails_.size(); ++index) {
    if (!obstacles_[index].empty()) continue;
    const wire::Queue& queue = theirs.queues(static_cast<int>(index));
    try {
      rails_[index]->queue_pair().connect(
          rails_[index]->path(), {queue.number(), queue.first_packet(), queue.mtu()}, fabric_->options());
    } catch (const Error& error) {
      obstacles_[index] = error.what();
    }
  }
  send_obstacles(&wire::Note::mutable_connected);
}

void Setup::send_probes(Instant now) {
  probe_deadline_ = now + probe_patience.at(round_);
  for (const auto& rail : rails_) {
    for (const std::size_t bytes : probe_sizes) {
      rail->send(FrameKind::probe, rail->take_slot(bytes));
      rail->flush();
    }
  }
}

// The peer's adapter acknowledges a probe by itself, so a peer that is merely slow is not taken for a broken
// fabric.
bool Setup::judge_probes(Instant now) {
  bool all_known = true;
  for (std::size_t index = 0; index < rails_.size(); ++index) {
    if (!obstacles_[index].empty()) continue;
    Rail& rail = *rails_[index];
    try {
      rail.poll();
      if (rail.finished() == rail.posted()) continue;
      if (now >= probe_deadline_) throw Error(explain_lost_probe(rail.finished() > 0, rail.path()));
      all_known = false;
    } catch (const Error& error) {
      obstacles_[index] =
          rail.ran_out_of_retries() ? explain_lost_probe(rail.finished() > 0, rail.path()) : error.what();
    }
  }
  if (all_known) send_obstacles(&wire::Note::mutable_probed);
  return all_known;
}

bool Setup::start_another_round(const wire::Obstacles& theirs) {
  const bool all_passed = std::ranges::all_of(obstacles_, &std::string::empty) &&
                          std::ranges::all_of(theirs.obstacles(), &std::string::empty);
  if (all_passed || ++round_ == probe_patience.size()) return false;
  paths_.clear();
  for (const auto& rail : rails_) paths_.push_back(rail->path());
  rails_.clear();
  obstacles_.assign(paths_.size(), "");
  step_ = Step::make_queues;
  return true;
}

void Setup::send_obstacles(wire::Obstacles* (wire::Note::*field)()) {
  wire::Note note;
  for (const std::string& obstacle : obstacles_) (note.*field)()->add_obstacles(obstacle);
  notes_.send_bytes(note.SerializeAsString());
}

void Setup::drop_failed_rails(const wire::Obstacles& theirs) {
  if (std::cmp_not_equal(theirs.obstacles_size(), rails_.size())) throw Error(broken_protocol);
  std::string first_obstacle;
  for (std::size_t index = 0; index < rails_.size(); ++index) {
    const std::string& obstacle =
        obstacles_[index].empty() ? theirs.obstacles(static_cast<int>(index)) : obstacles_[index];
    if (!obstacle.empty()) rails_[index].reset();
    if (first_obstacle.empty()) first_obstacle = obstacle;
  }
  std::erase(rails_, nullptr);
  obstacles_.assign(rails_.size(), "");
  if (rails_.empty()) throw Error(first_obstacle);
  if (lost_path_.empty()) lost_path_ = first_obstacle;
  if (!first_obstacle.empty() && has_dialled_ && fabric_->may_warn_of_lost_path()) {
    log(LogLevel::warning, "going on with fewer RDMA adapters, which {} can name to save the wait: {}",
        name_of(Setting::hca), first_obstacle);
  }
}

}  // namespace gradwire::verbs
