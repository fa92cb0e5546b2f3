#include "cluster/job_config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/counted.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "cluster/carriers.hpp"
#include "cluster/launchers/readers.hpp"
#include "cluster/venues/choice.hpp"
#include "transport/rdma/options.hpp"
#include "transport/user_module.hpp"

namespace gradwire {
namespace {

std::string text(const std::optional<std::string>& option, Setting setting) {
  return option ? *option : read_setting(setting);
}

Duration timeout(const std::optional<Seconds>& option, const char* field, Setting setting) {
  return to_duration(seconds_or_setting(option, field, setting));
}

std::string bounded(std::string name, const char* what) {
  if (name.size() > max_name_bytes)
    fail("the {} has {} bytes; the limit is {}", what, name.size(), max_name_bytes);
  return name;
}

constexpr std::array<std::string_view, 3> role_names{"worker", "server", "evaluator"};
constexpr std::array<std::string_view, 3> backend_names{"auto", "nccl", "engine"};
constexpr std::array<std::string_view, 3> nccl_algorithm_names{"auto", "ring", "tree"};
constexpr std::array<std::string_view, 4> direct_names{"auto", "dma-buf", "peermem", "off"};

template <class Enum>
Enum one_of(std::span<const std::string_view> names, const std::optional<std::string>& option,
            const char* field, Setting setting) {
  const std::string name = text(option, setting);
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    fail("{} is \"{}\"; choose from {}", option ? field : name_of(setting), name, fmt::join(names, ", "));
  return static_cast<Enum>(found - names.begin());
}

// Such a program may well have been started as some part of another job.
bool asks_to_run_alone(const ConnectOptions& options) {
  return options.size == 1 && !options.role && !options.servers && !options.rendezvous;
}

// Whatever has started such a program, as YARN has an executor of Spark, has no say in this job.
bool describes_whole_job(const ConnectOptions& options) {
  return (asks_to_run_alone(options) && !options.elastic) ||
         (options.allgather && options.rank && options.size);
}

Launch launch_of(const ConnectOptions& options) {
  if (describes_whole_job(options)) return {};
  if (!options.rank || !options.size) return read_launcher();
  return launchers::detect_if_it_fits(launchers::Surroundings::of_this_process(), *options.size,
                                      options.servers.value_or(0));
}

int count_of(const ConnectOptions& options, const std::optional<int>& option, Setting setting, int fallback) {
  if (option || asks_to_run_alone(options)) return option.value_or(fallback);
  return environment_integer(name_of(setting)).value_or(fallback);
}

/// Nothing if it is left open.
std::optional<Role> role_of(const ConnectOptions& options, const Launch& launch) {
  if (options.role || asks_to_run_alone(options)) return options.role;
  if (!environment(name_of(Setting::role))) return launch.role;
  return one_of<Role>(role_names, std::nullopt, "role", Setting::role);
}

Part part_of(const ConnectOptions& options, const Launch& launch) {
  if (launch.is_scheduler) return Part::scheduler;
  return role_of(options, launch) == Role::evaluator ? Part::evaluator : Part::member;
}

Dealt dealt_to(const ConnectOptions& options, const Launch& launch) {
  if (!launch.seats_are_dealt || options.rank) return Dealt::nothing;
  return role_of(options, launch) ? Dealt::rank : Dealt::rank_and_role;
}

int rank_among_workers(const ConnectOptions& options, std::optional<int> rank, int workers) {
  if (workers > 1 && !rank) fail("the job has {} ranks, but which is this one? Set RANK", workers);
  const int own = options.size == 1 ? options.rank.value_or(0) : rank.value_or(0);
  if (own < 0 || own >= workers) fail("rank {} is outside a job whose world size is {}", own, workers);
  return own;
}

int rank_among_servers(std::optional<int> rank, int servers) {
  const char* variable = name_of(Setting::servers);
  if (servers == 0)
    fail("this process is a server, but the job has none. Set {} in all its processes", variable);
  if (servers > 1 && !rank) fail("the job has {} servers, but which is this one? Set RANK", servers);
  const int own = rank.value_or(0);
  if (own < 0 || own >= servers)
    fail("server {} is outside a job where {} is {}. A server's RANK counts from 0", own, variable, servers);
  return own;
}

Identity identify(const ConnectOptions& options, const Launch& launch) {
  std::optional<int> rank = options.rank ? options.rank : launch.rank;
  if (!rank && (launch.seats_are_dealt || launch.is_scheduler)) rank = 0;
  const std::optional<int> size = options.size ? options.size : launch.size;
  const bool is_server = role_of(options, launch) == Role::server && !launch.is_scheduler;
  if (rank && !size && is_server)
    fail("this process is server {}, but for how many workers? Set WORLD_SIZE", *rank);
  if (rank && !size) fail("this process is rank {}, but of how many? Set WORLD_SIZE", *rank);
  const int workers = size.value_or(1);
  if (workers < 1 || workers > max_ranks)
    fail("the world size is {}, but must be 1 to {}", workers, max_ranks);
  const int servers = count_of(options, options.servers, Setting::servers, launch.servers.value_or(0));
  if (servers < 0 || servers > max_ranks - workers) {
    fail("{} is {}, but must be 0 to {}", options.servers ? "servers" : name_of(Setting::servers), servers,
         max_ranks - workers);
  }
  return {
      is_server ? workers + rank_among_servers(rank, servers) : rank_among_workers(options, rank, workers),
      workers + servers, bounded(options.job.value_or(launch.job.value_or("")), "job name"),
      text(options.secret, Setting::secret), servers};
}

int count_replicas(const ConnectOptions& options, int servers) {
  const int replicas = count_of(options, options.replicas, Setting::replicas, 1);
  const char* name = options.replicas ? "replicas" : name_of(Setting::replicas);
  if (replicas != 1 && replicas != 2) fail("{} is {}, but must be 1 or 2", name, replicas);
  if (replicas == 2 && servers < 2)
    fail("{} is 2, which needs at least two servers; the job has {}", name, servers);
  return replicas;
}

void check_seats(const JobConfig& config) {
  if (config.identity.size <= most_seats || !config.receives_latecomers()) return;
  fail("{} can have {} workers and servers, and this one has {}",
       config.elastic ? "an elastic job" : "a job under " + config.launcher, most_seats,
       config.identity.size);
}

}  // namespace

std::string name_of_rank(int rank, int workers) {
  return rank < workers ? fmt::format("rank {}", rank) : fmt::format("server {}", rank - workers);
}

GpuConfig GpuConfig::from(const GpuOptions& options) {
  return {one_of<Backend>(backend_names, options.backend, "gpu.backend", Setting::gpu_backend),
          one_of<Algorithm>(nccl_algorithm_names, options.nccl_algorithm, "gpu.nccl_algorithm",
                            Setting::nccl_algorithm),
          one_of<Direct>(direct_names, options.direct, "gpu.direct", Setting::gpu_direct)};
}

std::string GpuConfig::text() const {
  return fmt::format("{}={} {}={} {}={}", name_of(Setting::gpu_backend),
                     backend_names.at(static_cast<std::size_t>(backend)), name_of(Setting::nccl_algorithm),
                     nccl_algorithm_names.at(static_cast<std::size_t>(nccl_algorithm)),
                     name_of(Setting::gpu_direct), direct_names.at(static_cast<std::size_t>(direct)));
}

JobConfig JobConfig::from(const ConnectOptions& options) {
  const Launch launch = launch_of(options);
  const Part part = part_of(options, launch);
  JobConfig config{
      .identity = part == Part::evaluator ? Identity{} : identify(options, launch),
      .dealt = dealt_to(options, launch),
      .part = part,
      .launcher = launch.launcher,
      .transport = text(options.transport, Setting::transport),
      .network_interface = text(options.network_interface, Setting::network_interface),
      .exposure = Exposure::from(options.ports, options.advertise),
      .host_id = bounded(text(options.host_id, Setting::host_id), "host id"),
      .peer_timeout = timeout(options.peer_timeout, "peer_timeout", Setting::peer_timeout),
      .join_timeout = timeout(options.join_timeout, "join_timeout", Setting::join_timeout),
      .stall_timeout = timeout(options.stall_timeout, "stall_timeout", Setting::stall_timeout),
      .interrupted = options.interrupted,
      .rdma = rdma::complete(options.rdma),
      .gpu = GpuConfig::from(options.gpu),
      .algorithm = one_of<Algorithm>(algorithm_names, options.algorithm, "algorithm", Setting::algorithm),
  };
  check_transport_name(config.transport);
  if (part == Part::evaluator) return config;
  if (is_module_path(config.transport)) config.transport = load_user_module(config.transport);
  config.replicas = count_replicas(options, config.identity.servers);
  config.elastic = options.elastic;
  if (!asks_to_run_alone(options) || config.elastic) choose_venue(options, launch, config);
  check_seats(config);
  if (config.identity.size == 1 && !options.size && !launch.warning_if_alone.empty())
    log(LogLevel::warning, "{}", launch.warning_if_alone);
  config.exposure.spared_port = config.rendezvous.port;
  if (part == Part::scheduler) {
    config.identity = {.job = config.identity.job, .secret = config.identity.secret};
    config.replicas = 1;
    config.elastic = false;
  }
  return config;
}

std::string JobConfig::own_name() const {
  if (part != Part::member) return part == Part::evaluator ? "an evaluator" : "the job's scheduler";
  return dealt == Dealt::nothing ? identity.name() : "this process";
}

std::string JobConfig::summary() const {
  std::string line = fmt::format("{}: {}", launcher.empty() ? "no launcher" : launcher, own_name());
  if (part != Part::member) return line;
  line += " in a job of " + counted(identity.workers(), "worker");
  if (identity.servers > 0) line += " and " + counted(identity.servers, "server");
  if (venue.kind != VenueConfig::Kind::none) return fmt::format("{}, which meets {}", line, venue.text());
  return rendezvous.host.empty() ? line : fmt::format("{}, which meets at {}", line, rendezvous.text());
}

}  // namespace gradwire
