#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include <gradwire/rdma_options.hpp>

namespace gradwire {

/// A length of time. Any std::chrono duration converts to it.
using Seconds = std::chrono::duration<double>;

/// How to join a job. The environment fills in what is left unset; docs/settings.md has the variables.
struct ConnectOptions {
  std::optional<int> rank;
  std::optional<int> size;
  /// "host:port" or "[v6 address]:port", where rank 0 listens.
  std::optional<std::string> rendezvous;
  /// Processes with another job name are refused.
  std::optional<std::string> job;
  /// Proved in every handshake. Payloads are not encrypted.
  std::optional<std::string> secret;
  /// "auto", "rdma", "shm", "tcp", "verbs" or "ucx". A named transport is used, or the job fails.
  std::optional<std::string> transport;
  /// The network interface whose address peers use.
  std::optional<std::string> network_interface;
  /// Ranks with the same host id may share memory.
  std::optional<std::string> host_id;
  /// A rank that is silent for this long is lost.
  std::optional<Seconds> peer_timeout;
  /// How long to wait for all ranks to start.
  std::optional<Seconds> join_timeout;
  /// How long to wait for a live rank to make its call.
  std::optional<Seconds> stall_timeout;
  /// Polled about ten times a second by a thread that blocks. True aborts the communicator.
  std::function<bool()> interrupted;
  RdmaOptions rdma;
};

}  // namespace gradwire
