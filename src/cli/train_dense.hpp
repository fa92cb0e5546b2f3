#pragma once

// The models that have a model folder: classifiers, GPTs and that of CSV files, fresh or from --init.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <gradwire/pretrained.hpp>

#include "cli/train_task.hpp"

namespace gradwire::cli {

/// What suits a model where no flag says otherwise.
struct Defaults {
  double adamw_lr;
  double sgd_lr;
  /// For AdamW.
  double weight_decay;
  std::int64_t batch;
  std::int64_t micro_batch = 0;
  double warmup_share = 0.1;
  double clip_norm = 0;
  /// Enough samples for batch norm, where a reproducible run would take fewer.
  std::int64_t least_micro_batch = 1;
  std::int64_t epochs = 1;
  /// As in `Task`.
  int threads = 0;
};

/// Cross-entropy and accuracy.
Loss loss_of_classes(const Tensor& logits, const Tensor& labels);

/// Of a model that gives logits for "x".
Loss loss_of_classifier(const Module& model, const Batch& batch);

/// What a family of models makes of the flags and the data.
struct Problem {
  ModelConfig config;
  DataSplits data;
  /// Such as "60000 samples".
  std::string data_text;
  Defaults defaults;
  /// As in `Task`.
  std::vector<std::string> notes;
  std::function<Loss(const Module&, const Batch&)> loss = loss_of_classifier;
};

// One for each family. `config` is that of --init, or else has only a name.
Problem pose_classification(Communicator& world, const TrainArguments& arguments, ModelConfig config);
Problem pose_next_token(const TrainArguments& arguments, ModelConfig config);
Problem pose_csv(const TrainArguments& arguments, ModelConfig config);

}  // namespace gradwire::cli
