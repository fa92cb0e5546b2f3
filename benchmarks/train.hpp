#pragma once

#include <string>

#include <gradwire/trainer_options.hpp>

namespace gradwire::bench {

struct TrainOptions {
  std::string model;
  double seconds = 4;
  int threads = 1;
  std::string device = "cpu";
  Strategy strategy = Strategy::allreduce;
  Compression compression = Compression::none;
  Precision precision = Precision::fp32;
  bool recompute = false;
  bool reproducible = false;
  bool elastic = false;
  bool tf32 = false;
  bool ceiling = false;
  bool json = false;
};

/// Times training steps on the work of peers/torch_train.py, and prints on rank 0.
void run_train(const TrainOptions& options);

}  // namespace gradwire::bench
