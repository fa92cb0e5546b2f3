#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/embedding_bag.hpp>
#include <gradwire/pretrained.hpp>
#include <gradwire/trainer.hpp>

#include "cli/train_arguments.hpp"

namespace gradwire::cli {

/// A model, its data, and what suits them.
struct Task {
  std::string name;
  std::unique_ptr<Module> model;
  LossFunction loss;
  Optimizer optimizer;
  Schedule schedule;
  std::int64_t epochs = 1;
  std::int64_t batch = 0;
  std::int64_t micro_batch = 0;
  double clip_norm = 0;
  /// Unless --threads says otherwise. Zero is a fair share of the cores.
  int threads = 0;
  /// All that is needed to use the result, as JSON.
  std::string config;
  /// Such as "60000 samples".
  std::string data_text;
  std::function<FitResult(Trainer&, const FitOptions&)> fit;
  /// Null unless the model has a sparse table.
  const EmbeddingBag* table = nullptr;
  /// Null if there is none, and for click logs.
  std::shared_ptr<const Dataset> validation;
  /// A click log's, if it has one.
  std::shared_ptr<const DataStream> validation_stream;
  /// Its companions go beside the weights. Unset for click logs.
  std::optional<ModelConfig> description;
  /// Lines for the user, about what was decided.
  std::vector<std::string> notes;
  /// Those about the first weights, which a resumed run does not have.
  std::vector<std::string> notes_on_start;
};

/// Opens the data and makes the model. All workers call it together, and servers never.
using TaskLoader = std::function<Task(Communicator& world, const TrainArguments& arguments)>;

// These refuse flags that contradict each other at once, before a job is joined.
TaskLoader plan_dense_model(const TrainArguments& arguments);
TaskLoader plan_click_model(const TrainArguments& arguments);

}  // namespace gradwire::cli
