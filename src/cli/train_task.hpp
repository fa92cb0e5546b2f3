#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <gradwire/embedding_bag.hpp>
#include <gradwire/trainer.hpp>

#include "cli/train_arguments.hpp"

namespace gradwire::cli {

/// A model, its data, and what suits them.
struct Task {
  std::unique_ptr<Module> model;
  LossFunction loss;
  Optimizer optimizer;
  Schedule schedule;
  std::int64_t batch = 0;
  /// All that is needed to use the result, as JSON.
  std::string config;
  /// Such as "60000 samples".
  std::string data_text;
  std::function<FitResult(Trainer&, const FitOptions&)> fit;
  /// Null unless the model has a sparse table.
  const EmbeddingBag* table = nullptr;
};

/// Opens the data and makes the model. Servers never call it.
using TaskLoader = std::function<Task()>;

// One for each family of models. They refuse flags that contradict each other at once, before a job is
// joined.
TaskLoader plan_classifier(const TrainArguments& arguments);
TaskLoader plan_click_model(const TrainArguments& arguments);

}  // namespace gradwire::cli
