#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <gradwire/connect_options.hpp>

#include "base/algorithm.hpp"
#include "base/clock.hpp"
#include "transport/tcp/address.hpp"
#include "transport/tcp/exposure.hpp"

namespace gradwire {

inline constexpr int max_ranks = 65536;
/// The most processes that can regroup. Their addresses must fit into one control message.
inline constexpr int most_seats = 512;
/// For the job's name and the host id.
inline constexpr std::size_t max_name_bytes = 255;
/// How often a thread that blocks asks whether it has been interrupted.
inline constexpr std::chrono::milliseconds interrupt_interval{100};

/// "rank 3", or "server 0" for the first rank after the workers.
std::string name_of_rank(int rank, int workers);

/// Who this process is, and how it proves that. Here servers are ranks too, and follow the workers.
struct Identity {
  [[nodiscard]] int workers() const { return size - servers; }
  [[nodiscard]] bool is_server() const { return rank >= workers(); }
  [[nodiscard]] std::string name() const { return name_of_rank(rank, workers()); }

  int rank = 0;
  int size = 1;
  std::string job;
  std::string secret;
  int servers = 0;
};

/// GpuOptions, completed and checked.
struct GpuConfig {
  enum class Backend : std::uint8_t { automatic, nccl, engine };
  enum class Algorithm : std::uint8_t { automatic, ring, tree };
  enum class Direct : std::uint8_t { automatic, dma_buf, peermem, off };

  /// Throws InvalidArgument.
  static GpuConfig from(const GpuOptions& options);

  /// As the variables that would give it.
  [[nodiscard]] std::string text() const;

  bool operator==(const GpuConfig&) const = default;

  Backend backend = Backend::automatic;
  Algorithm nccl_algorithm = Algorithm::automatic;
  Direct direct = Direct::automatic;
};

/// How the processes find a rank 0 that has no fixed address. docs/rendezvous.md describes each way.
struct VenueConfig {
  enum class Kind : std::uint8_t {
    none,
    allgather,
    torch_store,
    scheduler,
    named_folder,
    private_folder,  ///< of the user, on the job's only host
    working_folder,  ///< under the working directory
  };

  /// Such as "in the folder /shared/meet".
  [[nodiscard]] std::string text() const;

  Kind kind = Kind::none;
  /// That of a store or scheduler.
  HostPort address;
  std::string folder;
  decltype(ConnectOptions::allgather) allgather;
  bool is_on_one_host = false;
};

/// What a process learns only when it meets the others. Until then its Identity has a stand-in for that.
enum class Dealt : std::uint8_t { nothing, rank, rank_and_role };

/// Only a member meets others. To its program, a scheduler is a server.
enum class Part : std::uint8_t { member, evaluator, scheduler };

/// ConnectOptions, completed from the environment and checked.
struct JobConfig {
  /// Throws InvalidArgument.
  GRADWIRE_API static JobConfig from(const ConnectOptions& options);

  /// "rank 3", or "this process" if it has no rank yet.
  [[nodiscard]] std::string own_name() const;
  /// For the log: what has started this process, its place in the job, and where that meets.
  [[nodiscard]] GRADWIRE_API std::string summary() const;
  /// Whether the job must stay to be found at its venue while it runs.
  [[nodiscard]] bool receives_latecomers() const {
    return elastic || dealt != Dealt::nothing || venue.kind == VenueConfig::Kind::scheduler;
  }

  Identity identity;
  /// Empty for a process that meets nobody. With a venue, it is known once the job has met.
  HostPort rendezvous;
  VenueConfig venue;
  Dealt dealt = Dealt::nothing;
  Part part = Part::member;
  /// As Launch has it.
  std::string launcher;
  std::string transport;
  std::string network_interface;
  Exposure exposure;
  std::string host_id;
  Duration peer_timeout{};
  Duration join_timeout{};
  Duration stall_timeout{};
  std::function<bool()> interrupted;
  RdmaOptions rdma;
  GpuConfig gpu;
  int replicas = 1;
  Algorithm algorithm = Algorithm::automatic;
  bool elastic = false;
  /// How often the job had regrouped when these ranks met.
  std::uint32_t era = 0;
  /// This process is alone, and has yet to join the job that it has found running.
  bool is_newcomer = false;
  /// Whether a Trainer has taken charge of regrouping. All eras share it.
  std::shared_ptr<std::atomic<bool>> is_steered = std::make_shared<std::atomic<bool>>(false);
  /// For a newcomer, those that the job has started with.
  int servers_of_job = 0;
  /// See Roster.
  std::vector<int> vacant_shards;
};

}  // namespace gradwire
