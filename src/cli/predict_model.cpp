#include "cli/predict_model.hpp"

#include <algorithm>
#include <functional>
#include <string_view>

#include <gradwire/ops.hpp>

#include "cli/given_flags.hpp"
#include "cli/labels_file.hpp"
#include "models/folders/config.hpp"

namespace gradwire::cli {
namespace {

ModelConfig config_suiting(const PredictArguments& arguments) {
  ModelConfig config = read_model_config(arguments.model);
  if (!folders::is_tabular(config.name)) {
    refuse_flags(arguments, csv_format_flags,
                 fmt::format("applies to CSV files alone, and the model is {}", config.name));
    return config;
  }
  refuse_flags(arguments, {"--skip-unreadable"},
               "does not apply to CSV files. A word that stands for no value can be named with --missing");
  if (config.columns.label.kind == Column::Kind::number)
    refuse_flags(arguments, {"--top-k", "--labels"},
                 "applies to classes, and this model predicts a quantity");
  return config;
}

std::vector<std::string> labels_for(const PredictArguments& arguments, const ModelConfig& config) {
  if (folders::is_tabular(config.name)) {
    const std::vector<std::string>& own = config.columns.label.categories;
    return arguments.labels.empty() ? own : read_labels(arguments.labels, own.size());
  }
  if (arguments.labels.empty()) return config.labels;
  return read_labels(arguments.labels, folders::is_gpt(config.name) ? config.gpt.vocabulary : config.classes);
}

std::size_t digest_of(const Module& model, const ModelConfig& config, std::span<const std::string> labels) {
  std::size_t digest = 0;
  const auto add = [&](std::string_view bytes) {
    digest = digest * 31 + std::hash<std::string_view>{}(bytes);
  };
  add(config.source);
  std::ranges::for_each(labels, add);
  for (const auto& [name, tensor] : model.parameters())
    add({reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()});
  return digest;
}

/// Of a GPT, only the last position's.
Tensor outputs_of(const Module& model, const Batch& samples) {
  if (const auto* tabular = dynamic_cast<const TabularModel*>(&model)) return tabular->outputs(samples);
  const Tensor all = model(samples["x"]);
  const std::int64_t positions = all.shape()[1];
  return all.shape().axes() == 3 ? slice(all, 1, positions - 1, positions) : all;
}

}  // namespace

LoadedModel::LoadedModel(const PredictArguments& arguments, Device device, int threads)
    : config_(config_suiting(arguments)),
      labels_(labels_for(arguments, config_)),
      model_(load_model(arguments.model, config_)),
      digest_(digest_of(*model_, config_, labels_)),
      predictor_(*model_, {.device = device,
                           .precision = arguments.precision,
                           .micro_batch = arguments.micro_batch.value_or(0),
                           .threads = threads,
                           .tf32 = arguments.tf32}) {}

Tensor LoadedModel::outputs(const Batch& samples) const {
  const auto run = [&](const Batch& part) { return Batch{{"outputs", outputs_of(*model_, part)}}; };
  return predictor_.predict(samples, run)["outputs"];
}

}  // namespace gradwire::cli
