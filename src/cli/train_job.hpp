#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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
  std::int64_t batch = 128;
  std::int64_t micro_batch = 0;
  std::uint64_t seed = 0;
  std::vector<std::string> freeze;

  std::string optimizer = "adamw";
  std::optional<double> lr;
  std::optional<double> momentum;
  std::optional<double> weight_decay;
  std::string schedule = "cosine";
  std::optional<std::int64_t> warmup;
  double clip = 0;

  int threads = 0;
  std::string device = "auto";
  std::optional<bool> tf32;
};

/// Joins the job, trains, and reports. Returns the exit status.
int run_training(const TrainArguments& arguments);

}  // namespace gradwire::cli
