#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "base/wait_set.hpp"
#include "cluster/activity.hpp"
#include "cluster/contexts.hpp"
#include "cluster/fault.hpp"
#include "cluster/group.hpp"
#include "cluster/rendezvous.hpp"

namespace gradwire {

class Chamber;
class Failover;
class Membership;
class Switchboard;

/// An authenticated link for payloads.
struct Connection {
  std::unique_ptr<Link> link;
  Transport* transport = nullptr;
  /// The index of `transport` in Session::carriers().
  std::size_t carrier = 0;
  Capabilities capabilities;
};

/// This process's place in a running job, which a communicator shares with its duplicates. It gives
/// Membership and Switchboard a clock and a thread, so that they answer while the program computes.
/// Each communicator is a context, named by a number that is the same on all ranks. Safe from any thread.
class GRADWIRE_API Session {
 public:
  /// A link that a worker has made to this server.
  struct Arrival {
    std::uint64_t context;
    int peer;
    Connection connection;
  };

  /// `chamber` is this process's place in the job beyond this session, if it can regroup.
  Session(JobConfig config, Assembly assembly, std::shared_ptr<Chamber> chamber);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// Starts the heartbeats. A context must be open.
  void start();

  /// Blocks until the neighbours answer or the job fails. Throws only if `call` is interrupted.
  void await_neighbours(std::string_view call);

  /// On a server that has nothing to serve: blocks until the workers have left, or throws the fault. A
  /// scheduler does its work here.
  void await_departure(std::string_view call);

  [[nodiscard]] const JobConfig& config() const { return config_; }
  [[nodiscard]] const Roster& roster() const { return assembly_.roster; }
  [[nodiscard]] const std::vector<Carrier>& carriers() const { return assembly_.carriers; }
  /// Where the carriers listen. A single rank has none.
  [[nodiscard]] const std::optional<Address>& local_address() const { return assembly_.local; }

  /// Null after `hand_over_chamber`, and after leaving.
  [[nodiscard]] std::shared_ptr<Chamber> chamber() const;
  std::shared_ptr<Chamber> hand_over_chamber();

  /// The transports between this job's ranks, such as "shm+tcp".
  [[nodiscard]] std::string transport_names() const;

  /// With a `group`, which must last until the context is closed, the participant's calls are watched.
  /// Closing the last context leaves the job.
  void open(std::uint64_t context, Participant& participant, const Group* group = nullptr);
  void close(std::uint64_t context);

  /// Watches one direction of the messages with `peer`, under a message_context(). `end` must last until the
  /// owner is closed, and is ignored if it has been.
  void open_messages(std::uint64_t context, int peer, MessageEnd& end);

  /// The link to `peer`, or nothing yet: the participant is woken when it should ask again. A server does not
  /// ask for links to workers, and a retired server has none.
  std::optional<Connection> take_connection(std::uint64_t context, int peer);

  /// On a server: the links that workers have made, under any context, since it last asked.
  std::vector<Arrival> take_arrivals();

  // These three take no lock. All participants are woken when an answer changes, and by an arrival.

  [[nodiscard]] std::uint32_t retired_servers() const;
  [[nodiscard]] bool is_retired(int rank) const;
  /// On a server: all have said goodbye or vanished, and nothing has failed before.
  [[nodiscard]] bool workers_have_left() const { return workers_have_left_; }

  /// Unless another cause is heard of soon, the job loses one end: the server, if the other is a worker.
  void report_broken_link(int peer, const std::string& reason);

  /// Fails the job on all ranks, unless it has failed already.
  void raise(const Fault& fault);

  /// The same, where this rank is the cause: here it is `kind`, and the others lose this rank.
  void abandon(Fault::Kind kind, const std::string& reason);

  [[nodiscard]] bool has_failed() const { return failed_.load(std::memory_order_acquire); }

  /// Valid, and constant, once has_failed() is true.
  [[nodiscard]] const Fault& fault() const { return fault_; }

 private:
  using LinkKey = std::pair<std::uint64_t, int>;

  void await(std::string_view call, const std::function<bool()>& is_over);
  void serve();
  std::vector<std::string> serve_once(WaitSet& reasons);
  [[nodiscard]] bool wants_link(std::uint64_t context, int peer) const;
  void deliver(std::uint64_t context, int peer, Connection connection);
  void publish_news();
  void publish_fault();
  void wake_all();

  JobConfig config_;
  Assembly assembly_;
  Doorbell doorbell_;
  std::atomic<bool> failed_{false};
  Fault fault_;
  std::atomic<bool> workers_have_left_{false};

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Chamber> chamber_;
  std::unique_ptr<Membership> membership_;
  std::unique_ptr<Switchboard> switchboard_;  // null after leaving
  std::unique_ptr<Failover> failover_;        // likewise
  std::map<std::uint64_t, Participant*> participants_;
  std::map<LinkKey, Connection> connections_;  // without a link while it is being made
  std::vector<Arrival> arrivals_;
  std::uint32_t published_retirements_ = 0;
  std::set<std::string_view> planned_transports_;  // until a link shows whether they work
  std::set<std::string_view> used_transports_;
  bool warned_of_detour_ = false;
  std::thread thread_;
};

}  // namespace gradwire
