// Each era of a job is a session of its own, with new links and a new key. So nothing that belongs to one
// era can reach the next.

#include "collective/eras.hpp"

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <gradwire/binding/alias.hpp>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/notices.hpp"
#include "cluster/council/chamber.hpp"
#include "cluster/session.hpp"
#include "collective/backstage.hpp"

namespace gradwire {
namespace {

/// One attempt to bring the ranks of a new era together, which ends early if the council learns of trouble.
class Gathering {
 public:
  /// `newcomers` are the ranks that this process has yet to work with. To a newcomer, those are all.
  Gathering(std::shared_ptr<Chamber> chamber, std::string_view call, std::vector<int> newcomers)
      : chamber_(std::move(chamber)), call_(call), newcomers_(std::move(newcomers)) {}
  Gathering(const Gathering&) = delete;
  Gathering& operator=(const Gathering&) = delete;
  ~Gathering() { *is_over_ = true; }

  /// Nothing if it has failed, and then `blamed` is whom this rank holds responsible.
  std::optional<Communicator> attend(Chamber::Summons summons, std::optional<int>& blamed) {
    const int rank = summons.config.identity.rank;
    // The session keeps this function, and calls it long after this object has gone.
    summons.config.interrupted = [this, is_over = is_over_, asked = summons.config.interrupted] {
      if (asked && asked()) {
        if (!*is_over) is_interrupted_ = true;
        return true;
      }
      return !*is_over && gives_up();
    };
    try {
      Assembly assembly = meet_again(summons.config, std::move(summons.listener));
      session_ = std::make_shared<Session>(std::move(summons.config), std::move(assembly), chamber_);
      world_ = Backstage::open(session_);
      session_->await_neighbours(call_);
      if (world_->role() == Role::worker) world_->barrier();
      if (session_->has_failed() && world_->role() == Role::server) session_->fault().raise(call_);
      chamber_->await_neighbours([&] { return session_->has_failed(); });
      return std::exchange(world_, std::nullopt);
    } catch (const Error& error) {
      if (is_interrupted_ || !deserves_retry(error, rank)) throw;
      const bool turns_away = !newcomers_.empty() && rank == 0 && !is_loss(error);
      log(turns_away ? LogLevel::warning : LogLevel::info, "{} tries again{}: {}", call_,
          turns_away ? " without its newcomers" : "", error.what());
      blamed = culprit(error, rank);
      return std::nullopt;
    }
  }

 private:
  /// Cancelled is how a rank without a session gives up.
  static bool is_loss(const Error& error) {
    return dynamic_cast<const PeerLost*>(&error) != nullptr ||
           dynamic_cast<const Cancelled*>(&error) != nullptr;
  }

  [[nodiscard]] bool is_newcomer(int rank) const { return std::ranges::count(newcomers_, rank) > 0; }

  // The members have worked together before, so whatever else goes wrong is taken for the newcomers' fault.
  [[nodiscard]] bool deserves_retry(const Error& error, int rank) const {
    if (is_loss(error)) return true;
    return newcomers_.empty() ? chamber_->is_troubled() : !is_newcomer(rank);
  }

  [[nodiscard]] std::optional<int> culprit(const Error& error, int rank) const {
    const auto* const lost = dynamic_cast<const PeerLost*>(&error);
    if (is_newcomer(rank)) return std::nullopt;
    if (!newcomers_.empty())
      return lost != nullptr && is_newcomer(lost->rank()) ? lost->rank() : newcomers_.back();
    return lost == nullptr || chamber_->is_troubled() ? std::nullopt : std::optional(lost->rank());
  }

  // Once there is a session, an interruption would make the others blame this rank.
  bool gives_up() {
    if (!chamber_->is_troubled()) return false;
    if (session_) {
      // It also reaches ranks that have left the gathering, and those go on only after a loss.
      const std::optional<int> absentee = chamber_->absent_worker();
      session_->raise(lost_rank(absentee.value_or(-1),
                                absentee ? session_->roster().describe(*absentee) : "a process",
                                "it went missing while the job regrouped"));
    }
    return !session_;
  }

  std::shared_ptr<Chamber> chamber_;
  std::string_view call_;
  std::vector<int> newcomers_;
  std::shared_ptr<std::atomic<bool>> is_over_ = std::make_shared<std::atomic<bool>>(false);
  bool is_interrupted_ = false;
  std::shared_ptr<Session> session_;
  std::optional<Communicator> world_;
};

/// This process has aborted, or a server is lost that the job cannot do without.
bool is_final(const Session& session) {
  const Fault& fault = session.fault();
  return fault.kind == Fault::Kind::cancelled ||
         (fault.kind == Fault::Kind::lost && session.roster().is_server(fault.rank));
}

std::shared_ptr<Chamber> take_chamber(Communicator& world, std::string_view call) {
  Session& session = *Backstage::session(world);
  if (world.size() != session.roster().workers())
    fail("{}: this communicator has only some of the job's workers; use the one that connect() gave", call);
  if (session.roster().size() > most_seats)
    fail("{}: a job of more than {} processes cannot regroup", call, most_seats);
  std::shared_ptr<Chamber> chamber = session.hand_over_chamber();
  if (session.has_failed() && is_final(session)) session.fault().raise(call);
  if (!chamber) fail("{}: this communicator has been closed, or has regrouped already", call);
  return chamber;
}

std::vector<int> ranks_of_strangers(const std::vector<std::int32_t>& ids,
                                    const std::vector<std::int32_t>& known) {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(ids); ++rank) {
    if (std::ranges::count(known, ids[rank]) == 0) ranks.push_back(rank);
  }
  return ranks;
}

Communicator gather(const Session& old, const std::shared_ptr<Chamber>& chamber, Chamber::Wish wish,
                    std::string_view call) {
  for (int server = old.roster().workers(); server < old.roster().size(); ++server) {
    if (old.is_retired(server)) chamber->retire(server);
  }
  // A server may hear of a loss long before the workers make their next call.
  const Duration patience = old.config().identity.is_server() ? old.config().stall_timeout : Duration{};
  const Instant deadline = Clock::now() + old.config().join_timeout + patience;
  const std::vector<std::int32_t> members = chamber->ids();
  std::optional<int> blamed;
  if (old.has_failed() && old.fault().kind == Fault::Kind::lost) blamed = old.fault().rank;
  // A failed attempt's session lasts until the next view, or the others would blame this rank for leaving.
  std::unique_ptr<Gathering> attempt;
  while (true) {
    Chamber::Summons summons = chamber->regroup(wish, blamed, call, deadline);
    if (old.config().elastic) notices::announce_summons(summons.config.era);
    attempt = std::make_unique<Gathering>(chamber, call, ranks_of_strangers(chamber->ids(), members));
    if (std::optional<Communicator> next = attempt->attend(std::move(summons), blamed))
      return std::move(*next);
  }
}

Communicator regroup(Communicator& world, Chamber::Wish wish, std::string_view call) {
  Backstage::require_own_process(world);
  const std::shared_ptr<Session> old = Backstage::session(world);
  const auto retire = [&] {
    old->raise({.message = fmt::format("{}() has replaced this communicator", call)});
  };
  if (old->config().rendezvous.host.empty() && !old->has_failed()) {
    JobConfig config = old->config();
    ++config.era;
    retire();
    return connect_to_job(std::move(config));
  }
  if (world.is_newcomer() && wish == Chamber::Wish::shrink)
    fail("shrink: this process is a newcomer, and joins by grow()");

  const std::shared_ptr<Chamber> chamber = take_chamber(world, call);
  // Without its chamber this process is out of the job, and its heartbeats must not say otherwise.
  try {
    Communicator next = gather(*old, chamber, wish, call);
    retire();
    if (old->config().elastic) notices::announce_era(next.era(), next.rank() == 0);
    return next;
  } catch (const Cancelled& error) {
    old->abandon(Fault::Kind::cancelled, error.what());
    throw;
  } catch (const Timeout& error) {
    if (old->config().elastic) notices::announce_timeout();
    old->abandon(Fault::Kind::other, error.what());
    throw;
  } catch (const std::exception& error) {
    old->abandon(Fault::Kind::other, error.what());
    throw;
  } catch (...) {
    old->abandon(Fault::Kind::cancelled, "interrupted");
    throw;
  }
}

Assembly meet_first(JobConfig& config) {
  log(LogLevel::info, "{}", config.summary());
  try {
    return meet(config);
  } catch (const Timeout&) {
    notices::announce_timeout();
    throw;
  }
}

}  // namespace

Communicator connect_to_job(JobConfig config) {
  Assembly assembly = meet_first(config);
  const auto chamber = assembly.council_listener ? std::make_shared<Chamber>(config, assembly) : nullptr;
  if (assembly.invitation) {
    config.identity = {.job = config.identity.job};
    config.replicas = 1;
    config.is_newcomer = true;
    config.servers_of_job = chamber->shards();
  }
  const auto session = std::make_shared<Session>(std::move(config), std::move(assembly), chamber);
  Communicator world = Backstage::open(session);
  if (session->config().part != Part::member) return world;
  session->await_neighbours("connect");
  if (chamber) chamber->await_neighbours([&] { return session->has_failed(); });
  if (chamber && session->config().elastic && !world.is_newcomer())
    notices::announce_era(0, world.rank() == 0);
  const Identity& self = session->config().identity;
  log(LogLevel::info, "{} of {} has joined; transport: {}", world.describe(self.rank),
      self.is_server() ? world.servers() : world.size(), world.transport());
  return world;
}

Communicator alias_of(const Communicator& world) { return Backstage::alias(world); }

Communicator Communicator::shrink() { return regroup(*this, Chamber::Wish::shrink, "shrink"); }
Communicator Communicator::grow() { return regroup(*this, Chamber::Wish::grow, "grow"); }

int Communicator::newcomers() const {
  Backstage::require_own_process(*this);
  const std::shared_ptr<Chamber> chamber = Backstage::session(*this)->chamber();
  return chamber ? chamber->applicants() : 0;
}

bool Communicator::is_newcomer() const { return Backstage::session(*this)->config().is_newcomer; }
std::int64_t Communicator::era() const { return Backstage::session(*this)->config().era; }

}  // namespace gradwire
