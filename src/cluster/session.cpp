#include "cluster/session.hpp"

#include <fmt/format.h>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/thread.hpp"
#include "cluster/council/chamber.hpp"
#include "cluster/failover.hpp"
#include "cluster/membership.hpp"
#include "cluster/reach.hpp"
#include "cluster/switchboard.hpp"
#include "cluster/venues/scheduler.hpp"

namespace gradwire {
namespace {

constexpr Duration longest_linger = std::chrono::seconds(1);

}  // namespace

Session::Session(JobConfig config, Assembly assembly, std::shared_ptr<Chamber> chamber)
    : config_(std::move(config)),
      assembly_(std::move(assembly)),
      chamber_(std::move(chamber)),
      membership_(std::make_unique<Membership>(config_, roster(), Clock::now())),
      switchboard_(std::make_unique<Switchboard>(assembly_.carriers, roster(), config_.identity,
                                                 config_.peer_timeout)),
      failover_(std::make_unique<Failover>(
          *switchboard_, carriers(), roster(), config_.identity.rank, config_.peer_timeout,
          Failover::Hooks{[this] { doorbell_.ring(); }, [this] { wake_all(); }})),
      planned_transports_(planned_transports(roster())) {}

Session::~Session() = default;

void Session::start() {
  const std::scoped_lock lock(mutex_);
  if (roster().size() > 1) thread_ = start_thread("gradwire-watch", [this] { serve(); });
}

// A fault that arrives now is left to the next call, which is where the quicker ranks meet it too.
void Session::await_neighbours(std::string_view call) {
  await(call, [&] { return membership_->all_attached(); });
}

void Session::await_departure(std::string_view call) {
  if (config_.part == Part::scheduler) return serve_as_scheduler(config_);
  await(call, [&] { return workers_have_left(); });
  if (!workers_have_left()) fault().raise(call);
}

void Session::await(std::string_view call, const std::function<bool()>& is_over) {
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, interrupt_interval, [&] { return is_over() || has_failed(); })) {
    lock.unlock();
    if (config_.interrupted && config_.interrupted()) {
      abandon(Fault::Kind::cancelled, "interrupted");
      fault().raise(call);
    }
    lock.lock();
  }
}

std::shared_ptr<Chamber> Session::chamber() const {
  const std::scoped_lock lock(mutex_);
  return chamber_;
}

std::shared_ptr<Chamber> Session::hand_over_chamber() {
  const std::scoped_lock lock(mutex_);
  return std::move(chamber_);
}

std::string Session::transport_names() const {
  const std::scoped_lock lock(mutex_);
  std::set<std::string_view> names = used_transports_;
  names.insert(planned_transports_.begin(), planned_transports_.end());
  if (failover_) names.merge(failover_->transports());
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, "+"));
}

void Session::open(std::uint64_t context, Participant& participant, const Group* group) {
  const std::scoped_lock lock(mutex_);
  participants_[context] = &participant;
  if (group != nullptr) membership_->open(context, participant, *group, Clock::now());
  doorbell_.ring();
}

void Session::open_messages(std::uint64_t context, int peer, MessageEnd& end) {
  const std::scoped_lock lock(mutex_);
  if (!participants_.contains(owner_of(context))) return;
  membership_->correspondence().open(context, peer, end);
  doorbell_.ring();
}

void Session::close(std::uint64_t context) {
  std::unique_lock lock(mutex_);
  if (participants_.erase(context) == 0) return;
  membership_->close(context);
  std::erase_if(connections_, [&](const auto& entry) {
    const std::uint64_t owner = owner_of(entry.first.first);
    return owner == context || owner == side_of(context);
  });
  doorbell_.ring();
  if (!participants_.empty()) return;
  changed_.wait_for(lock, longest_linger,
                    [&] { return has_failed() || !failover_ || !failover_->is_lingering(); });
  membership_->leave();
  failover_.reset();
  switchboard_.reset();
  connections_.clear();
  arrivals_.clear();
  const std::shared_ptr<Chamber> chamber = std::move(chamber_);
  if (chamber && !has_failed()) chamber->note_good_end();
  std::thread thread = std::move(thread_);
  lock.unlock();
  if (thread.joinable()) thread.join();
}

std::optional<Connection> Session::take_connection(std::uint64_t context, int peer) {
  const std::scoped_lock lock(mutex_);
  if (is_retired(peer)) return std::nullopt;
  const auto [entry, is_new] = connections_.try_emplace({context, peer});
  if (entry->second.link && !membership_->correspondence().holds_back(context, peer))
    return std::move(connections_.extract(entry).mapped());
  if (is_new && switchboard_) {
    switchboard_->request(context, peer);
    doorbell_.ring();
  }
  return std::nullopt;
}

std::vector<Session::Arrival> Session::take_arrivals() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(arrivals_, {});
}

std::uint32_t Session::retired_servers() const { return membership_->retirements().count(); }
bool Session::is_retired(int rank) const { return membership_->retirements().contains(rank); }

void Session::report_broken_link(int peer, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  membership_->suspect(peer, fmt::format("its link to {} broke ({})", config_.identity.name(), reason),
                       Clock::now());
  doorbell_.ring();
}

// The fault is on the wire before any thread can throw it, which may well end the process.
void Session::raise(const Fault& fault) {
  const std::scoped_lock lock(mutex_);
  membership_->raise(fault);
  publish_fault();
  doorbell_.ring();
}

void Session::abandon(Fault::Kind kind, const std::string& reason) {
  const int rank = config_.identity.rank;
  std::shared_ptr<Chamber> chamber;  // outlasts the lock, since its end waits for its thread
  const std::scoped_lock lock(mutex_);
  if (membership_->fault()) return publish_fault();
  // This rank will never regroup, so the others must not wait for it.
  if (kind == Fault::Kind::cancelled) chamber = std::move(chamber_);
  membership_->resign(reason);
  fault_ = {kind, rank, reason};
  failed_.store(true, std::memory_order_release);
  publish_fault();
  doorbell_.ring();
}

void Session::publish_news() {
  if (!has_failed()) publish_fault();
  const bool have_just_left = membership_->workers_have_left() && !workers_have_left_.exchange(true);
  if (std::exchange(published_retirements_, retired_servers()) != retired_servers() || have_just_left)
    wake_all();
  changed_.notify_all();
}

void Session::publish_fault() {
  if (!membership_->fault()) return;
  if (!has_failed()) {
    fault_ = *membership_->fault();
    if (chamber_ && membership_->is_accuser()) chamber_->note_accusation(fault_.rank);
  }
  failed_.store(true, std::memory_order_release);
  wake_all();
  changed_.notify_all();
}

void Session::wake_all() {
  for (const auto& entry : participants_) entry.second->wake();
}

void Session::serve() {
  try {
    WaitSet reasons;
    while (true) {
      std::unique_lock lock(mutex_);
      if (!switchboard_) return;
      const std::vector<std::string> warnings = serve_once(reasons);
      lock.unlock();
      for (const std::string& warning : warnings) log(LogLevel::warning, "{}", warning);
      doorbell_.sleep(reasons);
    }
  } catch (const std::exception& error) {
    abandon(Fault::Kind::other, error.what());
  }
}

std::vector<std::string> Session::serve_once(WaitSet& reasons) {
  const Instant now = Clock::now();
  const Identity& self = config_.identity;
  std::string detour;
  for (const int neighbour : membership_->take_newcomers()) switchboard_->request(control_context, neighbour);
  for (const int neighbour : membership_->take_overdue(now)) switchboard_->seek(neighbour);
  for (auto& [context, peer, carrier, channel, obstacles, leg, was_dialled, link] :
       failover_->progress(now)) {
    const bool is_control = owner_of(context) == control_context;
    if (!is_control && !wants_link(context, peer)) continue;
    if (!channel && !link) {
      const std::string symptom = fmt::format("{} cannot reach it ({})", self.name(), obstacles);
      is_control ? membership_->note_unreachable(peer, symptom, now)
                 : membership_->suspect(peer, symptom, now);
    } else if (context == control_context) {
      membership_->attach(peer, std::move(channel), now);
    } else if (context == knock_context) {
      if (peer < self.rank) membership_->correspondence().seek(peer);
    } else {
      Transport& transport = *carriers()[carrier].transport;
      used_transports_.insert(transport.name());
      planned_transports_.erase(roster().best_endpoint(self.rank, peer)->transport);
      deliver(context, peer, {std::move(link), &transport, carrier, Failover::capabilities_of(transport)});
      if (obstacles.empty() || std::exchange(warned_of_detour_, true)) continue;
      detour = fmt::format("{} reaches {} over {} instead ({})", self.name(), roster().describe(peer),
                           transport.name(), obstacles);
    }
  }
  membership_->progress(now);
  for (const int peer : membership_->correspondence().take_sought()) switchboard_->seek(peer);
  publish_news();
  failover_->watch(reasons);
  membership_->watch(reasons);
  std::vector<std::string> warnings = membership_->take_warnings();
  if (!detour.empty()) warnings.push_back(detour);
  for (std::string& warning : failover_->take_warnings()) warnings.push_back(std::move(warning));
  return warnings;
}

// Workers open a context together, but a server learns of one only from the links that arrive.
bool Session::wants_link(std::uint64_t context, int peer) const {
  if (is_retired(peer)) return false;
  return config_.identity.is_server() || participants_.contains(owner_of(context)) ||
         participants_.contains(side_of(owner_of(context)));
}

void Session::deliver(std::uint64_t context, int peer, Connection connection) {
  if (config_.identity.is_server() && !roster().is_server(peer)) {
    arrivals_.push_back({context, peer, std::move(connection)});
    return wake_all();
  }
  connections_[{context, peer}] = std::move(connection);
  if (owner_of(context) != context && participants_.contains(owner_of(context)))
    membership_->correspondence().note_link(context, peer);
  for (const std::uint64_t owner : {owner_of(context), side_of(owner_of(context))}) {
    if (const auto found = participants_.find(owner); found != participants_.end()) found->second->wake();
  }
}

}  // namespace gradwire
