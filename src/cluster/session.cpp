#include "cluster/session.hpp"

#include <fmt/format.h>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/thread.hpp"
#include "cluster/membership.hpp"
#include "cluster/reach.hpp"
#include "cluster/switchboard.hpp"

namespace gradwire {

Session::Session(JobConfig config)
    : config_(std::move(config)),
      assembly_(meet(config_)),
      membership_(std::make_unique<Membership>(config_, roster(), Clock::now())),
      switchboard_(std::make_unique<Switchboard>(assembly_.carriers, roster(), config_.identity,
                                                 config_.peer_timeout)),
      planned_transports_(planned_transports(roster())) {}

Session::~Session() = default;

void Session::start() {
  if (roster().size() == 1) return;
  std::unique_lock lock(mutex_);
  for (const int neighbour : neighbours_of(config_.identity.rank, roster().size())) {
    switchboard_->request(control_context, neighbour);
  }
  thread_ = start_thread("gradwire-watch", [this] { serve(); });
  // A fault that arrives now is left to the first call, which is where the quicker ranks meet it too.
  while (!changed_.wait_for(lock, interrupt_interval,
                            [&] { return membership_->all_attached() || has_failed(); })) {
    lock.unlock();
    if (config_.interrupted && config_.interrupted()) {
      abandon(Fault::Kind::cancelled, "interrupted");
      fault().raise("connect");
    }
    lock.lock();
  }
}

std::string Session::transport_names() const {
  const std::scoped_lock lock(mutex_);
  std::set<std::string_view> names = used_transports_;
  names.insert(planned_transports_.begin(), planned_transports_.end());
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, "+"));
}

void Session::open(std::uint64_t context, Participant& participant) {
  const std::scoped_lock lock(mutex_);
  participants_[context] = &participant;
  membership_->open(context, participant);
}

void Session::close(std::uint64_t context) {
  std::unique_lock lock(mutex_);
  if (participants_.erase(context) == 0) return;
  membership_->close(context);
  std::erase_if(connections_, [&](const auto& entry) {
    return entry.first.first == context || entry.first.first == side_of(context);
  });
  doorbell_.ring();
  if (!participants_.empty()) return;
  membership_->leave();
  switchboard_.reset();
  std::thread thread = std::move(thread_);
  lock.unlock();
  if (thread.joinable()) thread.join();
}

std::optional<Connection> Session::take_connection(std::uint64_t context, int peer) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = connections_.try_emplace({context, peer});
  if (entry->second.link) return std::move(connections_.extract(entry).mapped());
  if (is_new && switchboard_) {
    switchboard_->request(context, peer);
    doorbell_.ring();
  }
  return std::nullopt;
}

void Session::report_broken_link(int peer, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  membership_->suspect(peer, fmt::format("its link to rank {} broke ({})", config_.identity.rank, reason),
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
  const std::scoped_lock lock(mutex_);
  if (membership_->fault()) return publish_fault();
  membership_->raise(lost_rank(rank, roster().describe(rank), reason));
  fault_ = {kind, rank, reason};
  failed_.store(true, std::memory_order_release);
  publish_fault();
  doorbell_.ring();
}

void Session::publish_fault() {
  if (!membership_->fault()) return;
  if (!has_failed()) fault_ = *membership_->fault();
  failed_.store(true, std::memory_order_release);
  for (const auto& entry : participants_) entry.second->wake();
  changed_.notify_all();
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
  const int rank = config_.identity.rank;
  std::string detour;
  for (auto& [context, peer, carrier, channel, obstacles] : switchboard_->progress(now)) {
    const auto participant = participants_.find(participants_.contains(context) ? context : side_of(context));
    if (context != control_context && participant == participants_.end()) continue;
    if (!channel) {
      membership_->suspect(peer, fmt::format("rank {} cannot reach it ({})", rank, obstacles), now);
    } else if (context == control_context) {
      membership_->attach(peer, std::move(channel), now);
      changed_.notify_all();
    } else {
      Transport& transport = *carriers()[carrier].transport;
      connections_[{context, peer}] = {channel->release(), &transport, carrier, transport.capabilities()};
      used_transports_.insert(transport.name());
      planned_transports_.erase(roster().best_endpoint(rank, peer)->transport);
      participant->second->wake();
      if (obstacles.empty() || std::exchange(warned_of_detour_, true)) continue;
      detour = fmt::format("rank {} reaches {} over {} instead ({})", rank, roster().describe(peer),
                           transport.name(), obstacles);
    }
  }
  membership_->progress(now);
  if (!has_failed()) publish_fault();
  switchboard_->watch(reasons);
  membership_->watch(reasons);
  std::vector<std::string> warnings = membership_->take_warnings();
  if (!detour.empty()) warnings.push_back(detour);
  return warnings;
}

}  // namespace gradwire
