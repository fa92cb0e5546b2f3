#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <gradwire/csv.hpp>
#include <gradwire/pictures.hpp>
#include <gradwire/splits.hpp>
#include <gradwire/trainer.hpp>

namespace gradwire::cli {

/// The flags of `gradwire train`. What is unset has a default that depends on the others.
struct TrainArguments {
  /// The flags on the command line, such as "--lr".
  std::set<std::string> given;

  std::string model;
  std::string init;
  /// Those of the last --data. Only CSV files may be several.
  std::vector<std::string> data_paths;
  bool repeats_data = false;
  [[nodiscard]] const std::string& data() const { return data_paths.front(); }
  Validation validation;
  std::string out;
  bool resume = false;
  std::int64_t checkpoint_every = 0;
  int kept_checkpoints = TrainerOptions{}.kept_checkpoints;

  std::optional<std::int64_t> epochs;
  std::optional<std::int64_t> steps;
  std::optional<std::int64_t> batch;
  std::optional<std::int64_t> micro_batch;
  std::uint64_t seed = 0;
  std::vector<std::string> freeze;

  std::optional<std::int64_t> width;
  std::optional<double> dropout;
  bool recompute = false;
  bool sync_batch_norm = false;

  std::optional<std::string> optimizer;
  std::optional<double> lr;
  std::optional<double> momentum;
  std::optional<double> weight_decay;
  std::optional<Schedule::Decay> decay;
  std::optional<std::int64_t> warmup_steps;
  std::optional<double> clip_norm;

  int threads = 0;
  std::string device = "auto";
  std::optional<bool> tf32;
  Precision precision = Precision::fp32;

  Compression compression = Compression::none;
  std::optional<Strategy> strategy;
  std::optional<std::int64_t> staleness;
  std::optional<int> replicas;

  bool elastic = false;
  int min_workers = 1;
  bool reproducible = false;
  bool balance = false;

  std::string trace;
  std::int64_t trace_steps = TrainerOptions{}.trace_steps;
  bool tensorboard = true;

  struct Pictures {
    std::optional<std::int64_t> size;
    Augmentation augmentation;
    bool skip_unreadable = false;
  } pictures;

  struct Tabular {
    /// Without `validation` and `columns`.
    CsvOptions csv;
    std::optional<std::vector<std::int64_t>> hidden;
  } tabular;

  struct Gpt {
    std::optional<std::int64_t> length;
    std::optional<int> layers;
    std::optional<int> heads;
    std::optional<std::int64_t> vocabulary;
  } gpt;

  /// For the models of click logs alone.
  struct Clicks {
    std::optional<std::int64_t> numeric_columns;
    std::optional<std::string> table_optimizer;
    std::optional<double> table_lr;
    std::optional<double> l1;
    std::optional<double> l2;
    std::int64_t admit_at = 1;
    std::int64_t max_age = 0;
    std::uint64_t max_shard_bytes = 0;
  } clicks;
};

}  // namespace gradwire::cli
