#include "train/observing/curves.hpp"

#include <fmt/core.h>

#include "train/storage/records.hpp"

namespace gradwire::train {
namespace {

bool ends_stretch(std::int64_t step) {
  if (step <= 100) return true;
  std::int64_t length = 10;
  while (step / length > 1000) length *= 10;
  return step % length == 0;
}

}  // namespace

Point point_of(std::string_view curves, std::int64_t step, const Evaluation& means) {
  Point point{.step = step};
  point.values[fmt::format("{}/loss", curves)] = means.loss;
  for (const auto& [name, mean] : means.metrics)
    point.values[fmt::format("{}/{}", curves, name == "loss" ? "loss_metric" : as_in_json(name))] = mean;
  return point;
}

std::optional<Point> Stretch::add(const StepResult& step, const Tally& tally, Duration time) {
  last_step_ = step.step;
  lr_ = step.lr;
  if (!step.skipped) tally_ += tally;
  if (step.gradient_norm) gradient_norm_ += {*step.gradient_norm, 1};
  throughput_ += {static_cast<double>(step.samples), to_seconds(time)};
  return ends_stretch(step.step) ? close() : std::nullopt;
}

std::optional<Point> Stretch::close() {
  if (!last_step_) return std::nullopt;
  Point point = tally_.loss.weight > 0 ? point_of("train", *last_step_, tally_.means()) : Point{*last_step_};
  point.values["optimizer/learning_rate"] = lr_;
  if (gradient_norm_.weight > 0) point.values["optimizer/gradient_norm"] = gradient_norm_.mean();
  if (throughput_.weight > 0) point.values["throughput/samples_per_s"] = throughput_.mean();
  *this = {};
  return point;
}

}  // namespace gradwire::train
