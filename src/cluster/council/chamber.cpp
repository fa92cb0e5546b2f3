#include "cluster/council/chamber.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/thread.hpp"
#include "cluster/council/council.hpp"
#include "cluster/council/door.hpp"
#include "cluster/council/reception.hpp"
#include "cluster/council/steady_listener.hpp"
#include "cluster/patience.hpp"
#include "transport/tcp/tcp_transport.hpp"

namespace gradwire {
namespace {

wire::View first_view(const Roster& roster) {
  wire::View view;
  for (int rank = 0; rank < roster.size(); ++rank) {
    wire::Seat& seat = *view.add_seats();
    seat.set_id(rank);
    seat.set_handle(roster[rank].council_handle);
    seat.set_is_server(roster.is_server(rank));
    if (seat.is_server()) seat.set_shard(rank - roster.workers());
  }
  return view;
}

/// Above all the founders', which are their first ranks.
SeatId random_id() {
  std::uint32_t bits = 0;
  std::memcpy(&bits, make_nonce().data(), sizeof bits);
  return static_cast<SeatId>(bits >> 2U | 1U << 30U);
}

std::vector<SeatId> ids_of(const wire::View& view) {
  std::vector<SeatId> ids;
  for (const wire::Seat& seat : view.seats()) ids.push_back(seat.id());
  return ids;
}

}  // namespace

Chamber::Chamber(JobConfig config, Assembly& assembly)
    : config_(std::move(config)),
      key_(assembly.invitation ? assembly.invitation->key() : derive_key(assembly.roster.session, "council")),
      local_(Address::resolve({HostPort::parse(assembly.council_listener->handle()).host}).front()),
      is_one_of_founders_(!assembly.invitation && config_.identity.size > 1),
      venue_(std::move(assembly.venue)) {
  Identity self = config_.identity;
  self.secret += "council" + key_;
  const wire::View view = assembly.invitation ? assembly.invitation->view() : first_view(assembly.roster);
  if (assembly.invitation) {
    self.rank = random_id();
    config_.identity.servers = assembly.invitation->servers();
    config_.replicas = assembly.invitation->replicas();
  } else {
    era_ = 0;
    ids_ = ids_of(view);
  }
  if (venue_) {
    reception_ = std::make_unique<Reception>(config_, venue_);
  } else if (config_.elastic) {
    door_ = std::make_unique<Door>(config_, assembly.council_listener->handle());
  }
  const auto dial = [tcp = std::shared_ptr<Transport>(make_tcp_transport(local_, config_.exposure))](
                        const Handle& handle) { return tcp->connect(handle); };
  council_ = std::make_unique<Council>(
      Contacts::Surroundings{make_steady(std::move(assembly.council_listener)), dial,
                             std::generic_category().message(ECONNREFUSED)},
      self, view, Council::Timeouts{config_.peer_timeout, config_.join_timeout / 2}, Clock::now());
  thread_ = start_thread("gradwire-seat", [this] { serve(); });
}

Chamber::~Chamber() {
  {
    const std::scoped_lock lock(mutex_);
    is_leaving_ = true;
    council_->leave();
  }
  doorbell_.ring();
  thread_.join();
}

void Chamber::serve() {
  std::unique_lock lock(mutex_);
  try {
    WaitSet reasons;
    while (!is_leaving_) {
      const Instant now = Clock::now();
      council_->progress(now);
      council_->watch(reasons);
      applicants_ = static_cast<int>(std::min<std::ptrdiff_t>(std::ssize(council_->applicants()),
                                                              most_seats - council_->view().seats_size()));
      if (council_->was_left_out()) door_.reset();
      if (reception_ || (door_ && council_->place())) tend_door(now, reasons);
      if (alarm_ && council_->view().era() != era_) alarm_();
      changed_.notify_all();
      lock.unlock();
      doorbell_.sleep(reasons);
      lock.lock();
    }
  } catch (const std::exception& error) {
    if (!lock.owns_lock()) lock.lock();
    breakdown_ = error.what();
    changed_.notify_all();
    lock.unlock();
    log(LogLevel::warning, "this process can no longer regroup with its job: {}", error.what());
  }
}

void Chamber::tend_door(Instant now, WaitSet& reasons) {
  wire::Invitation invitation;
  invitation.set_key(key_);
  *invitation.mutable_view() = council_->view();
  invitation.set_servers(config_.identity.servers);
  invitation.set_replicas(config_.replicas);
  // The job may be ending, and the rank that has left be about to begin the next one at the same port.
  const bool makes_way = is_one_of_founders_ && council_->has_heard_goodbye();
  if (reception_) {
    reception_->progress(now, *council_, invitation, makes_way);
    return reception_->watch(reasons);
  }
  const Door::Duty usual = council_->leads() ? Door::Duty::leading : Door::Duty::open;
  door_->progress(now, invitation, makes_way ? Door::Duty::shut : usual);
  door_->watch(reasons);
}

void Chamber::await_neighbours(const std::function<bool()>& is_moot) {
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, interrupt_interval,
                            [&] { return council_->is_settled() || !breakdown_.empty(); })) {
    lock.unlock();
    if (is_moot()) return;
    lock.lock();
  }
}

Chamber::Summons Chamber::regroup(Wish wish, std::optional<int> blamed, std::string_view call,
                                  Instant deadline) {
  std::unique_lock lock(mutex_);
  const Instant start = Clock::now();
  Instant next_reminder = start + first_reminder;
  std::optional<std::uint32_t> wished_in;
  Summons summons;
  while (true) {
    check_prospects(call, deadline);
    const std::uint32_t era = council_->view().era();
    const bool is_new = council_->place() && (!era_ || era > *era_);
    if (is_new && !council_->is_troubled()) {
      if (council_->place() == 0) {
        summons.listener = make_tcp_transport(local_, config_.exposure)->listen();
        council_->announce_meeting(summons.listener->handle());
      }
      if (!council_->meeting().empty()) break;
    } else if (wished_in != era) {
      wished_in = era;
      council_->wish(wish == Wish::grow ? wire::Standing::GROW : wire::Standing::SHRINK, culprit(blamed),
                     Clock::now());
      doorbell_.ring();
    }
    changed_.wait_for(lock, interrupt_interval);

    const std::string awaited = Clock::now() >= next_reminder ? obstacle() : "";
    lock.unlock();
    if (!awaited.empty()) {
      next_reminder = Clock::now() + reminder_interval;
      log(LogLevel::warning, "{} has waited {:.0f} s for {}", call, to_seconds(Clock::now() - start),
          awaited);
    }
    if (config_.interrupted && config_.interrupted()) fail<Cancelled>("{}: interrupted", call);
    lock.lock();
  }
  doorbell_.ring();
  std::vector<SeatId> ids = ids_of(council_->view());
  const int accused = accused_.exchange(-1);
  is_on_trial_ = !era_ || (accused >= 0 && std::ranges::count(ids, ids_.at(accused)) == 0);
  era_ = council_->view().era();
  ids_ = std::move(ids);
  summons.config = config_of_era(call);
  workers_ = summons.config.identity.workers();
  return summons;
}

// It counts only if no member is absent, and a process that names itself decides the matter.
std::optional<SeatId> Chamber::culprit(std::optional<int> blamed) const {
  if (council_->view().era() == era_) {
    if (accused_ >= 0 && is_on_trial_) return council_->id();
    const int rank = blamed.value_or(accused_);
    if (rank >= 0 && ids_.at(rank) != council_->id()) return ids_.at(rank);
  }
  const std::vector<SeatId> absent = council_->absentees();
  return absent.empty() ? std::nullopt : std::optional(absent.front());
}

std::vector<SeatId> Chamber::ids() const {
  const std::scoped_lock lock(mutex_);
  return ids_;
}

void Chamber::note_good_end() {
  if (venue_) venue_->note_good_end();
}

void Chamber::retire(int server) {
  const std::scoped_lock lock(mutex_);
  if (council_->view().era() == era_) council_->retire(ids_.at(server));
}

void Chamber::check_prospects(std::string_view call, Instant deadline) const {
  const wire::View& view = council_->view();
  if (!breakdown_.empty()) fail<Error>("{}: {}", call, breakdown_);
  if (council_->was_left_out()) {
    fail<Error>("{}: the job has gone on without this process, in era {}. Start it again to rejoin", call,
                view.era());
  }
  if (council_->is_hopeless(Clock::now())) {
    if (!council_->place()) fail<Error>("{}: the job ended before this process could join it", call);
    fail<Error>(
        "{}: {} of the job's {} processes are gone, and may have gone on without this one while it was out "
        "of touch",
        call, council_->absentees().size(), view.seats_size());
  }
  if (Clock::now() >= deadline)
    fail<Timeout>("{}: gave up waiting for {} ({})", call, obstacle(), name_of(Setting::join_timeout));
}

std::string Chamber::obstacle() const {
  if (!council_->place()) return "the job to take this process in";
  const std::vector<SeatId> absentees = council_->absentees();
  int workers = 0;
  std::ptrdiff_t absent = 0;
  for (const wire::Seat& seat : council_->view().seats()) {
    if (seat.is_server()) continue;
    ++workers;
    absent += std::ranges::count(absentees, seat.id());
  }
  if (2 * absent < workers) return "the other ranks to make the same call";
  return fmt::format("a majority: {} of the job's {} {} do not answer", absent, workers,
                     workers == council_->view().seats_size() ? "processes" : "workers");
}

JobConfig Chamber::config_of_era(std::string_view call) const {
  const wire::View& view = council_->view();
  JobConfig config = config_;
  const int shards = config_.identity.servers;
  const auto is_vacant = [&](int shard) {
    return std::ranges::none_of(view.seats(), [&](const wire::Seat& seat) {
      return seat.is_server() && seat.shard() == shard % shards;
    });
  };
  for (int shard = 0; shard < shards; ++shard) {
    if (!is_vacant(shard)) continue;
    if (config.replicas == 1 || is_vacant(shard + 1))
      fail<Error>("{}: no server with a copy of shard {} remains", call, shard);
    config.vacant_shards.push_back(shard);
    --config.identity.servers;
  }
  if (config.identity.servers == view.seats_size()) fail<Error>("{}: no worker remains", call);
  config.identity.rank = council_->place().value();
  config.identity.size = view.seats_size();
  config.identity.secret += fmt::format("era {} of {}", view.era(), key_);
  config.rendezvous = HostPort::parse(council_->meeting());
  config.era = view.era();
  return config;
}

bool Chamber::has_moved_on() const {
  const std::scoped_lock lock(mutex_);
  return council_->view().era() != era_;
}

void Chamber::on_moving_on(std::function<void()> alarm) {
  const std::scoped_lock lock(mutex_);
  alarm_ = std::move(alarm);
}

bool Chamber::is_troubled() const {
  const std::scoped_lock lock(mutex_);
  return council_->view().era() != era_ || council_->is_troubled();
}

std::optional<int> Chamber::absent_worker() const {
  const std::scoped_lock lock(mutex_);
  const std::vector<SeatId> absent = council_->absentees();
  const std::vector<SeatId> seated = ids_of(council_->view());
  for (int rank = 0; rank < workers_; ++rank) {
    const SeatId id = ids_[rank];
    if (std::ranges::count(absent, id) > 0 || std::ranges::count(seated, id) == 0) return rank;
  }
  return std::nullopt;
}

}  // namespace gradwire
