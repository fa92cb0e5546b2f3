#include <algorithm>
#include <atomic>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include <gradwire/parameter_server.hpp>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "cluster/council/chamber.hpp"
#include "cluster/pump.hpp"
#include "collective/backstage.hpp"
#include "ps/server/shard.hpp"

namespace gradwire {
namespace ps {
namespace {

/// For one era, gives a server's shards their links, their thread and the news of the job.
class Server final : private Participant, private Pump::Load {
 public:
  /// `shards` are this server's own, and then any replica of another's.
  Server(Session& session, std::list<Shard>& shards)
      : session_(session), chamber_(session.chamber()), pump_(session, *this) {
    const Roster& roster = session.roster();
    int own = 0;
    while (roster.holder(own, 0) != rank()) ++own;
    if (roster.replicas == 1) {
      take_on(shards.front(), -1, 0);
    } else {
      const int previous = (own + roster.shards() - 1) % roster.shards();
      take_on(shards.front(), roster.holder(own, 1), context_of(own));
      take_on(shards.back(), roster.holder(previous, 0), context_of(previous));
    }
    session.open(replication_context, *this);
    if (chamber_) chamber_->on_moving_on([this] { wake(); });
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  ~Server() override {
    if (chamber_) chamber_->on_moving_on({});
    pump_.stop();
    session_.close(replication_context);
    for (Copy& copy : copies_) copy.shard.end_era();
  }

  /// Returns whether the job goes on in another era.
  bool run() {
    pump_.work_until(ended_);
    if (!session_.has_failed()) return has_moved_on();
    if (!session_.config().elastic) session_.fault().raise("serve");
    return true;  // whatever the fault, it is for the workers to say whether that is the end
  }

 private:
  struct Copy {
    Shard& shard;
    /// The rank with the other copy, or -1.
    int partner;
    std::uint64_t context;
    bool has_reported = false;
  };

  void take_on(Shard& shard, int partner, std::uint64_t context) {
    if (partner < 0) {
      shard.go_on_alone();
    } else if (!shard.has_partner()) {
      // For the whole job, or that server's copy would take the place of this one.
      session_.raise(
          {Fault::Kind::lost, partner,
           session_.roster().describe(partner) + " is back in the job, though it has been replaced"});
    }
    copies_.push_back({shard, partner, context});
  }

  [[nodiscard]] bool has_moved_on() const { return chamber_ && chamber_->has_moved_on(); }
  [[nodiscard]] int rank() const { return session_.config().identity.rank; }

  // Two servers alone in a job hold each other's replicas, and so need two links.
  static std::uint64_t context_of(int shard) {
    return shard == 0 ? replication_context : side_of(replication_context);
  }

  [[nodiscard]] Activity activity() const override { return {}; }
  [[nodiscard]] bool is_busy() const override { return false; }

  void wake() override {
    has_news_ = true;
    pump_.wake();
  }

  bool advance(WaitSet* reasons_if_idle) override {
    if (ended_) return false;
    bool moved = has_news_ && has_news_.exchange(false);
    if (session_.has_failed() || (moved && (session_.workers_have_left() || has_moved_on())))
      return ended_ = true;
    if (moved) read_news();
    for (Copy& copy : copies_) {
      moved |= copy.shard.progress();
      if (!copy.shard.failure().empty() && !std::exchange(copy.has_reported, true))
        session_.report_broken_link(copy.partner, copy.shard.failure());
    }
    if (moved || reasons_if_idle == nullptr) return moved;
    for (Copy& copy : copies_) copy.shard.watch(*reasons_if_idle);
    return false;
  }

  void read_news() {
    // A client's second set of links goes to the replicas.
    for (auto& [context, worker, connection] : session_.take_arrivals()) {
      const std::uint64_t client = std::min(context, side_of(context));
      (context == client ? copies_.front() : copies_.back())
          .shard.admit(std::move(connection), {client, worker});
    }
    for (Copy& copy : copies_) {
      if (copy.partner >= 0 && session_.is_retired(copy.partner)) {
        log(LogLevel::info, "{} goes on without {}", session_.roster().describe(rank()),
            session_.roster().describe(std::exchange(copy.partner, -1)));
        copy.shard.go_on_alone();
      } else if (copy.shard.awaits_partner()) {
        if (auto connection = session_.take_connection(copy.context, copy.partner))
          copy.shard.meet_partner(std::move(*connection));
      }
    }
  }

  Session& session_;
  std::shared_ptr<Chamber> chamber_;
  std::vector<Copy> copies_;
  std::atomic<bool> has_news_{true};
  std::atomic<bool> ended_{false};
  Pump pump_;
};

Communicator follow_workers(Communicator& world) {
  const std::shared_ptr<Session> old = Backstage::session(world);
  try {
    return world.shrink();
  } catch (const Error& error) {
    if (!old->has_failed()) throw;
    log(LogLevel::info, "{}", error.what());
    old->fault().raise("serve");
  }
}

void serve_all_eras(Communicator& world) {
  Allocator allocator;
  const Allocate allocate = [&](std::size_t bytes) {
    return allocator.allocate(bytes, *Backstage::session(world));
  };
  const bool has_replicas = Backstage::roster(world).replicas > 1;
  std::list<Shard> shards;
  shards.emplace_back(allocate, has_replicas ? Shard::Duty::primary : Shard::Duty::only_copy);
  if (has_replicas) shards.emplace_back(allocate, Shard::Duty::replica);
  while (Server(*Backstage::session(world), shards).run()) {
    world = follow_workers(world);
    allocator.register_anew(*Backstage::session(world));
  }
}

}  // namespace
}  // namespace ps

int serve(Communicator& world) {
  if (world.role() != Role::server) {
    fail("serve: this is {}. Write `if (world.role() == gw::Role::server) return gw::serve(world);`",
         world.role() == Role::worker ? "a worker" : "an evaluator");
  }
  if (Backstage::config(world).part == Part::scheduler) {
    Backstage::stand_by_if_server(world);
    return 0;
  }
  try {
    ps::serve_all_eras(world);
  } catch (...) {
    // Its tables are gone, so the next era must not wait for it.
    if (Backstage::session(world)->config().elastic) Backstage::session(world)->hand_over_chamber();
    throw;
  }
  return 0;
}

}  // namespace gradwire
