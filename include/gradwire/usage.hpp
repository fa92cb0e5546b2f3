#pragma once

// Where a run's time goes. docs/observing.md says how it is measured and judged.

#include <cstdint>
#include <string>
#include <vector>

namespace gradwire {

/// One worker's part in the steps. Evaluating and saving do not count.
struct WorkerUsage {
  int rank = 0;
  std::string host;
  /// Such as "cpu" or "cuda:1".
  std::string device;
  /// See `Communicator::transport`.
  std::string transport;
  std::int64_t samples = 0;
  double seconds = 0;
  /// Shares of those seconds, which add up to 1: without a batch, at work, and waiting for other processes.
  double data = 0;
  double compute = 0;
  double waiting = 0;
};

/// What keeps a run from being faster.
enum class Bottleneck : std::uint8_t {
  /// Too few steps to tell, or a worker that took part in them has been lost.
  unknown,
  /// Nothing but the model's own arithmetic.
  compute,
  /// Reading and decoding batches.
  loader,
  /// The others wait for one worker.
  slow_worker,
  /// Exchanging gradients.
  network,
  /// Workers share a host, and compete for its cores or memory.
  one_host,
};

/// All workers' parts, and what follows from them. The same on every rank.
struct Usage {
  std::vector<WorkerUsage> workers;
  Bottleneck bottleneck = Bottleneck::unknown;
  /// One sentence that names it, for people.
  std::string verdict;
};

}  // namespace gradwire
