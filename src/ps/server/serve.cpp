#include <algorithm>
#include <atomic>
#include <list>
#include <utility>

#include <gradwire/parameter_server.hpp>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "cluster/pump.hpp"
#include "collective/backstage.hpp"
#include "ps/server/shard.hpp"

namespace gradwire {
namespace ps {
namespace {

/// Gives a server's shards their links, their thread and the news of the job.
class Server final : private Participant, private Pump::Load {
 public:
  Server(Session& session, Allocator& allocator) : session_(session), pump_(session, *this) {
    const Allocate allocate = [&](std::size_t bytes) { return allocator.allocate(bytes, session); };
    const Roster& roster = session.roster();
    const int own = rank() - roster.workers();
    if (roster.replicas == 1) {
      copies_.emplace_back(allocate, Shard::Duty::only_copy, -1, 0);
    } else {
      const int previous = (own + roster.servers - 1) % roster.servers;
      copies_.emplace_back(allocate, Shard::Duty::primary, roster.holder(own, 1), context_of(own));
      copies_.emplace_back(allocate, Shard::Duty::replica, roster.holder(previous, 0), context_of(previous));
    }
    session.open(replication_context, *this);
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  ~Server() override {
    pump_.stop();
    session_.close(replication_context);
  }

  void run() {
    pump_.work_until(ended_);
    if (session_.has_failed()) session_.fault().raise("serve");
  }

 private:
  struct Copy {
    Copy(const Allocate& allocate, Shard::Duty duty, int partner, std::uint64_t context)
        : shard(allocate, duty), partner(partner), context(context) {}

    Shard shard;
    /// The rank with the other copy, or -1.
    int partner;
    std::uint64_t context;
    bool has_reported = false;
  };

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
    if (session_.has_failed() || (moved && session_.workers_have_left())) return ended_ = true;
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
        log(LogLevel::info, "{} goes on without {}, in epoch {}", session_.roster().describe(rank()),
            session_.roster().describe(std::exchange(copy.partner, -1)), session_.epoch());
        copy.shard.go_on_alone();
      } else if (copy.shard.awaits_partner()) {
        if (auto connection = session_.take_connection(copy.context, copy.partner))
          copy.shard.meet_partner(std::move(*connection));
      }
    }
  }

  Session& session_;
  /// This server's own shard, and then the replica of another's.
  std::list<Copy> copies_;
  std::atomic<bool> has_news_{true};
  std::atomic<bool> ended_{false};
  Pump pump_;
};

}  // namespace
}  // namespace ps

int serve(Communicator& world) {
  if (world.role() != Role::server) {
    fail("serve: this is a worker. Write `if (world.role() == gw::Role::server) return gw::serve(world);`");
  }
  ps::Server(*Backstage::session(world), *Backstage::allocator(world)).run();
  return 0;
}

}  // namespace gradwire
