#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <gradwire/usage.hpp>

namespace gradwire::train {

/// All that is known of a run's steps, in seconds.
struct Readings {
  /// A mean step.
  struct Step {
    double samples = 0;
    double data = 0;
    double compute = 0;
    double waiting = 0;

    [[nodiscard]] double busy() const { return data + compute; }
    [[nodiscard]] double total() const { return data + compute + waiting; }
  };

  /// What the processes under one kernel share, whatever containers they are in.
  struct Machine {
    int workers = 0;
    /// The workers', and one for each server.
    int threads = 0;
    int cores = 1;
  };

  struct Worker {
    /// Without the shares.
    WorkerUsage row;
    /// Otherwise it has taken too few steps, and `step` is the mean of them all.
    bool is_telling = true;
    Step step;
    Machine machine;
    /// How many workers took the steps that `step` describes, those that have since been lost included.
    int group = 0;
  };

  std::vector<Worker> workers;
  /// The mean, over the steps, of the least that any rank waited in each: what the exchange itself costs.
  double exchange = 0;
  /// The same of how much later the last rank was done than if all had had their batches.
  double starved = 0;
  /// Of workers and servers. No network lies within one.
  int hosts = 1;
  int servers = 0;
  /// Whether a slow worker would get a smaller share with `balance`, which is off.
  bool could_balance = false;
  /// The same for fewer bytes with `compression`.
  bool could_compress = false;
};

/// Completes the rows, and names the bottleneck as docs/observing.md says. There is at least one worker.
Usage judge_usage(const Readings& readings);

}  // namespace gradwire::train
