#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cluster/carriers.hpp"

namespace gradwire {

/// What every rank knows about one rank.
struct Member {
  struct Endpoint {
    std::string transport;
    Handle handle;
    bool same_host_only = false;
  };

  /// This process. An empty `host_id` stands for one that is derived from kernel and network namespace.
  static Member here(const std::string& host_id, const std::vector<Carrier>& carriers);

  std::string process;
  std::string host_id;
  std::string kernel_id;
  std::vector<bool> cores;
  Handle control_handle;
  std::vector<Endpoint> endpoints;
  std::vector<Omission> omissions;
  /// Only at a job's start.
  Handle council_handle;
};

/// All ranks of a job: its workers, and then its servers. It is the same on each of them.
struct GRADWIRE_API Roster {
  [[nodiscard]] int size() const { return static_cast<int>(members.size()); }
  [[nodiscard]] const Member& operator[](int rank) const {
    return members.at(static_cast<std::size_t>(rank));
  }

  [[nodiscard]] int workers() const { return size() - servers; }
  [[nodiscard]] bool is_server(int rank) const { return rank >= workers(); }

  /// As many as the job had servers at its start.
  [[nodiscard]] int shards() const { return servers + static_cast<int>(vacant_shards.size()); }
  /// The rank that holds a shard's first copy, or its second. -1 if an earlier era has lost that server.
  [[nodiscard]] int holder(int shard, int copy) const;

  /// "rank 3" or "server 0"
  [[nodiscard]] std::string name(int rank) const;

  /// "rank 3 (gpu-07, pid 4411)" or "server 0 (cpu-02, pid 977)"
  [[nodiscard]] std::string describe(int rank) const;

  /// Where `rank` reaches `peer` over `transport`; null if that cannot take their payloads.
  [[nodiscard]] const Handle* handle_between(int rank, int peer, std::string_view transport) const;

  /// The best endpoint of `rank` whose transport reaches `peer`, or null.
  [[nodiscard]] const Member::Endpoint* best_endpoint(int rank, int peer) const;

  /// The ranks under the same kernel as `rank`, divided by the cores that they may use.
  [[nodiscard]] double ranks_on_a_core(int rank) const;
  [[nodiscard]] bool is_crowded(int rank) const { return ranks_on_a_core(rank) > 1; }

  [[nodiscard]] bool share_memory(int rank, int peer) const;

  /// Whether every pair of ranks can share memory.
  [[nodiscard]] bool all_share_memory() const;

  std::vector<Member> members;
  /// Random bytes that tell this run of the job from any other.
  std::string session;
  int servers = 0;
  /// Copies of each shard.
  int replicas = 1;
  /// Those whose first holder an earlier era has lost, in order.
  std::vector<int> vacant_shards;
};

}  // namespace gradwire
