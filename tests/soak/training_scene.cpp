#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <thread>
#include <vector>

#include <gradwire/embedding_bag.hpp>
#include <gradwire/evaluator.hpp>
#include <gradwire/layers.hpp>
#include <gradwire/ops.hpp>
#include <gradwire/predictor.hpp>
#include <gradwire/trainer.hpp>

#include "scenes.hpp"

namespace {

constexpr std::int64_t inputs = 6;
constexpr std::int64_t classes = 3;
constexpr std::int64_t samples = 192;
constexpr std::int64_t batch_size = 24;
constexpr gw::SGD optimizer{.lr = 0.05, .momentum = 0.5};

/// It starts with the same weights every time.
struct Model : gw::Module {
  explicit Model(const Round& round) {
    const std::int64_t width = round.flag("differs") ? 8 : 16;
    gw::set_seed(1);
    hidden = &add<gw::Linear>("hidden", inputs, width);
    head = &add<gw::Linear>("head", width, classes);
    if (round.text("style") == "bag")
      bag = &add<gw::EmbeddingBag>("bag", gw::SparseOptions{.width = classes, .optimizer = gw::SGD{}});
  }

  [[nodiscard]] gw::Tensor forward(const gw::Tensor& x) const override {
    return (*head)(gw::tanh((*hidden)(x)));
  }

  [[nodiscard]] gw::Tensor loss(const gw::Batch& batch) const {
    const gw::Tensor logits = forward(batch["x"]);
    return gw::cross_entropy(bag == nullptr ? logits : logits + (*bag)(batch["keys"]), batch["y"]);
  }

  [[nodiscard]] gw::LossFunction loss_function() const {
    return [this](const gw::Batch& batch) { return loss(batch); };
  }

  gw::Linear* hidden = nullptr;
  gw::Linear* head = nullptr;
  gw::EmbeddingBag* bag = nullptr;
};

gw::Batch make_samples() {
  gw::set_seed(2);
  const gw::Tensor x = gw::Tensor::normal({samples, inputs});
  std::vector<std::int64_t> labels(samples);
  std::vector<std::int64_t> keys(samples);
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    const std::span<float> first = x.values().subspan(sample * inputs, classes);
    labels[sample] = std::ranges::max_element(first) - first.begin();
    keys[sample] = sample % 17;
  }
  return {{"x", x},
          {"y", gw::Tensor::copy_of(labels, {samples})},
          {"keys", gw::Tensor::copy_of(keys, {samples, 1})}};
}

class FallibleDataset final : public gw::Dataset {
 public:
  FallibleDataset(const Round& round, const gw::Dataset& data) : round_(round), data_(data) {}

  [[nodiscard]] std::int64_t size() const override { return data_.size(); }
  [[nodiscard]] gw::Batch get(std::span<const std::int64_t> indices) const override {
    if (round_.has(Cue::dataset)) throw std::runtime_error("the dataset fails on cue");
    return data_.get(indices);
  }

 private:
  const Round& round_;
  const gw::Dataset& data_;
};

bool are_within(float tolerance, const gw::Tensor& first, const gw::Tensor& second) {
  return std::ranges::equal(first.to_vector(), second.to_vector(),
                            [&](float a, float b) { return std::abs(a - b) <= tolerance; });
}

gw::TrainerOptions options_of(const Round& round) {
  const std::string& style = round.text("style");
  gw::TrainerOptions options;
  options.threads = 1;
  options.bucket_bytes = 256;
  options.out = std::filesystem::path(round.text("folder")) / "run";
  options.checkpoint_every = 5;
  options.trace = std::filesystem::path(round.text("folder")) / "trace.json";
  options.trace_steps = 4;
  options.elastic = round.flag("elastic");
  if (style == "sharded") options.strategy = gw::Strategy::sharded;
  if (style == "ps" || style == "stale") options.strategy = gw::Strategy::ps;
  if (style == "stale") options.staleness = 2;
  if (style == "int8") options.compression = gw::Compression::int8;
  if (style == "reproducible") options.reproducible = true;
  if (style == "reproducible") options.micro_batch = 4;
  return options;
}

/// Predicts with the Trainer's latest weights until it is stopped, or the job fails.
void follow(const std::stop_token& stop, const Round& round, const gw::Trainer& trainer,
            const gw::Tensor& x) {
  Model model(round);
  gw::Predictor predictor{model, {.threads = 1}};
  try {
    while (!stop.stop_requested()) {
      predictor.update_from(trainer);
      const std::vector<float> logits = predictor.predict(x).to_vector();
      check(std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }),
            "predictions are finite");
      std::this_thread::sleep_for(std::chrono::milliseconds{2});
    }
  } catch (const gw::Error&) {
    // The Trainer's own call reports it.
  }
}

/// Returns the number of steps.
std::int64_t train(Round& round, gw::Communicator& world, Model& model, const gw::Dataset& data,
                   const gw::Tensor& x) {
  const auto loss = [&](const gw::Batch& batch) {
    if (round.has(Cue::loss)) throw std::runtime_error("the loss fails on cue");
    return model.loss(batch);
  };
  gw::Trainer trainer{world, model, loss, optimizer, options_of(round)};
  std::jthread follower;
  const auto on_step = [&](const gw::StepResult& step) {
    if (!follower.joinable() && model.bag == nullptr)
      follower = std::jthread(follow, std::cref(round), std::cref(trainer), x);
    round.carry_on(world);
    if (round.has(Cue::end) && step.step >= samples / batch_size) trainer.request_stop();
  };
  return trainer
      .fit(FallibleDataset(round, data), {.epochs = 1'000'000, .batch = batch_size, .on_step = on_step})
      .steps;
}

void compare_with_one_worker(const Round& round, const Model& model, std::int64_t steps,
                             const gw::Dataset& data, const gw::Tensor& x) {
  gw::Communicator alone = gw::Communicator::connect({.size = 1});
  Model reference(round);
  gw::TrainerOptions options;
  options.threads = 1;
  options.reproducible = options_of(round).reproducible;
  options.micro_batch = options_of(round).micro_batch;
  gw::Trainer{alone, reference, reference.loss_function(), optimizer, options}.fit(
      data, {.batch = batch_size, .steps = steps});
  check(are_within(options.reproducible ? 0 : 1e-3F, model(x), reference(x)),
        "the model is the one that a single worker trains");
}

void resume_and_score(const Round& round, gw::Communicator& world, const Model& trained, std::int64_t steps,
                      const gw::Dataset& data, const gw::Tensor& x) {
  gw::TrainerOptions options = options_of(round);
  options.resume = true;
  if (Model model(round); world.rank() == 0) {
    std::int64_t last_scored = 0;
    gw::ScoreOptions scoring;
    scoring.on_score = [&](std::int64_t step, const gw::Evaluation&) { last_scored = step; };
    gw::score_checkpoints(options.out, model, model.loss_function(), data, scoring);
    check(last_scored == steps, "the evaluator scores the last checkpoint");
  }
  Model model(round);
  const gw::Trainer resumed{world, model, model.loss_function(), optimizer, options};
  check(resumed.steps() == steps && are_within(0, model(x), trained(x)), "a run resumes where it stopped");
}

}  // namespace

void play_training(Round& round, gw::Communicator& world) {
  const gw::Batch all = make_samples();
  const gw::MemoryDataset data(all);
  Model model(round);
  const std::int64_t steps = train(round, world, model, data, all["x"]);

  if (round.text("style") == "stale" || round.text("style") == "int8") {
    check(model.loss(all).item() < Model(round).loss(all).item(), "the loss has fallen");
  } else {
    compare_with_one_worker(round, model, steps, data, all["x"]);
  }
  // An elastic job may have lost a worker just as its last call ended.
  if (!round.flag("elastic")) resume_and_score(round, world, model, steps, data, all["x"]);
}
