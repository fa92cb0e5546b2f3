#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/rdma_options.hpp>
#include <gradwire/seconds.hpp>

namespace gradwire {

/// What a process does in its job. An evaluator meets nobody: it scores the checkpoints that it finds.
enum class Role : std::uint8_t { worker, server, evaluator };

/// How collectives move a GPU's memory. The same on all ranks.
struct GpuOptions {
  /// "nccl", "engine" (gradwire's own), or "auto": NCCL if all ranks have it and no two share a GPU.
  std::optional<std::string> backend;
  /// NCCL's algorithm: "auto", "ring" or "tree".
  std::optional<std::string> nccl_algorithm;
  /// How the engine lets adapters reach the GPU: "auto", "dma-buf", "peermem", or "off" for pinned buffers.
  std::optional<std::string> direct;
};

/// How to join a job. The environment fills in what is left unset; docs/settings.md has the variables.
struct ConnectOptions {
  // Who this process is, and in which job.

  /// Among the workers, or for a server among the servers.
  std::optional<int> rank;
  /// The number of workers.
  std::optional<int> size;
  /// A worker, unless the launcher says otherwise.
  std::optional<Role> role;
  /// The number of parameter servers.
  std::optional<int> servers;
  /// How many servers hold each shard: 1, or 2 to survive the loss of one.
  std::optional<int> replicas;
  /// Keeps the rendezvous open while the job runs, and makes a worker that finds the job running a newcomer.
  /// See `Communicator::grow`.
  bool elastic = false;

  // How the processes find and trust one another.

  /// "host:port" or "[v6 address]:port", where rank 0 listens, or a folder that all processes share:
  /// "/path", "./path" or a URL of HDFS.
  std::optional<std::string> rendezvous;
  /// Takes the place of `rendezvous`. Every worker and server calls it once, on the thread that connects. It
  /// returns what all of them have passed, in any order. The text is ASCII.
  std::function<std::vector<std::string>(const std::string&)> allgather;
  /// Processes with another job name are refused.
  std::optional<std::string> job;
  /// Proved in every handshake. Payloads are not encrypted.
  std::optional<std::string> secret;

  // How payloads travel.

  /// "auto", "rdma", "shm", "tcp", "verbs", "ucx", or the path of a module with a transport of your
  /// own (transport.hpp). A named transport is used, or the job fails.
  std::optional<std::string> transport;
  /// "auto", or the algorithm of all collectives that have it: "ring", "halving", "doubling", "tree",
  /// "direct" or "two-level". The same on all ranks.
  std::optional<std::string> algorithm;
  /// The network interface whose address peers use.
  std::optional<std::string> network_interface;
  /// The ports on which this process may listen, such as "40000-40063".
  std::optional<std::string> ports;
  /// The host or address at which peers reach this process, where that is not one of its own.
  std::optional<std::string> advertise;
  /// Ranks with the same host id may share memory.
  std::optional<std::string> host_id;
  RdmaOptions rdma;
  GpuOptions gpu;

  // When a wait ends.

  /// A rank that is silent for this long is lost.
  std::optional<Seconds> peer_timeout;
  /// How long to wait for all ranks to start.
  std::optional<Seconds> join_timeout;
  /// How long to wait for a live rank to make its call.
  std::optional<Seconds> stall_timeout;
  /// Polled about ten times a second by a thread that blocks. True aborts the communicator.
  std::function<bool()> interrupted;
};

}  // namespace gradwire
