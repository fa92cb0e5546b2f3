#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/trainer.hpp>

namespace gradwire::cli {

/// The flags of `gradwire train`. What is unset has a default that depends on the others.
struct TrainArguments {
  std::string model;
  std::string data;
  std::string out;
  bool resume = false;
  std::int64_t checkpoint_every = 0;

  std::int64_t epochs = 1;
  std::optional<std::int64_t> steps;
  std::optional<std::int64_t> batch;
  std::int64_t micro_batch = 0;
  std::uint64_t seed = 0;
  std::vector<std::string> freeze;

  std::optional<std::string> optimizer;
  std::optional<double> lr;
  std::optional<double> momentum;
  std::optional<double> weight_decay;
  std::optional<std::string> schedule;
  std::optional<std::int64_t> warmup;
  double clip = 0;

  int threads = 0;
  std::string device = "auto";
  std::optional<bool> tf32;

  Compression compression = Compression::none;
  std::optional<std::string> strategy;
  std::optional<std::int64_t> staleness;
  std::optional<int> replicas;

  /// For the models of click logs alone.
  struct Clicks {
    std::string test;
    std::optional<std::int64_t> numeric_columns;
    std::optional<std::string> table_optimizer;
    std::optional<double> table_lr;
    std::optional<double> l1;
    std::optional<double> l2;
    std::optional<std::int64_t> width;
    std::int64_t admit_at = 1;
    std::int64_t max_age = 0;
    std::uint64_t max_shard_bytes = 0;
  } clicks;
};

}  // namespace gradwire::cli
