#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "base/gpu.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "train/jobs.hpp"
#include "train/normed.hpp"

namespace {

using Floats = std::vector<float>;

/// After n steps, each of its weights and its count of batches is n.
struct Counter : gw::Module {
  gw::Tensor a = add_parameter("a", gw::Tensor::zeros({300}));
  gw::BatchNorm& norm = add<gw::BatchNorm>("norm", 1);
  gw::Tensor b = add_parameter("b", gw::Tensor::zeros({300}));

  [[nodiscard]] gw::Tensor forward(const gw::Tensor& x) const override {
    const gw::Tensor batches = gw::reshape(gw::cast(norm.running().batches, gw::DType::float32), {1});
    return x + gw::cat({a, batches, b});
  }

  [[nodiscard]] gw::LossFunction loss() const {
    return [this](const gw::Batch& batch) {
      std::ignore = norm(batch["x"]);
      return gw::sum(a + b) * -1;
    };
  }

  static gw::Tensor input(std::int64_t samples = 2) { return gw::Tensor::zeros({samples, 1}); }
  static gw::Batch batch() { return {{"x", input()}}; }
};

/// The step that a Counter's result is of, or -1 if it is a mix.
float step_of(const gw::Tensor& result) {
  const Floats values = result.to_vector();
  return std::ranges::count(values, values[0]) == std::ssize(values) ? values[0] : -1;
}

}  // namespace

TEST_CASE("a Predictor gives the model's result for any number of samples, in bounded parts") {
  const gw::DeviceScope on_host(gw::Device::cpu());
  const std::int64_t count = GENERATE(0, 1, 4, 11);
  Classifier model(0.5F);
  const gw::Batch batch = samples(11).slice(0, count);
  const Floats expected = gw::slice(model(samples(11)["x"]), 0, 0, count).to_vector();

  const gw::Predictor predictor(model, {.device = device_for(0), .micro_batch = 4});
  CHECK(predictor.device() == device_for(0));
  const gw::TrainingMode of_the_caller;
  const gw::Tensor logits = predictor.predict(batch["x"]);
  CHECK(logits.shape() == gw::Shape{count, 3});
  CHECK(logits.device().is_cpu());
  CHECK(!logits.requires_grad());
  CHECK(distance(logits.to_vector(), expected) < 1e-5);

  std::vector<std::int64_t> sizes;
  const gw::Batch results = predictor.predict(batch, [&](const gw::Batch& part) {
    sizes.push_back(part.size());
    return gw::Batch{{"logits", model(part["x"])}, {"labels", part["y"]}};
  });
  CHECK(results["logits"].to_vector() == logits.to_vector());
  CHECK(results["labels"].to_vector<std::int64_t>() == batch["y"].to_vector<std::int64_t>());
  CHECK(std::ranges::min(sizes) >= 1);
  CHECK(std::ranges::max(sizes) <= 4);
}

TEST_CASE("a Predictor returns pictures in row-major order") {
  const gw::DeviceScope on_host(gw::Device::cpu());
  gw::Conv2d model(2, 3, 3);
  const gw::Tensor x = gw::Tensor::normal({5, 2, 6, 6});
  const Floats expected = model(x).to_vector();
  const gw::Tensor y = gw::Predictor(model, {.device = device_for(0), .micro_batch = 2}).predict(x);
  CHECK(distance({y.values().begin(), y.values().end()}, expected) < 1e-5);
}

TEST_CASE("a Predictor names what is wrong with its options, inputs and results") {
  const gw::Communicator world = alone();
  Classifier model;
  CHECK_THAT(outcome_of([&] { gw::Predictor(model, {.micro_batch = -1}); }), has_text("micro_batch is -1"));
  CHECK_THAT(outcome_of([&] { gw::Predictor(model, {.threads = -1}); }), has_text("threads is -1"));
  const gw::Predictor predictor(model, {.micro_batch = 2});
  const auto with = [&](const gw::PredictFunction& function) {
    return outcome_of([&] { std::ignore = predictor.predict(samples(3), function); });
  };
  CHECK_THAT(outcome_of([&] { std::ignore = predictor.predict(gw::Tensor::zeros({})); }), has_text("scalar"));
  CHECK_THAT(with({}), has_text("the function is empty"));
  CHECK_THAT(with([](const gw::Batch&) { return gw::Batch{}; }), has_text("returned no result"));
  CHECK_THAT(with([](const gw::Batch&) { return samples(5); }),
             has_text("2 samples gave a result of shape [5, 5]"));
  CHECK_THAT(with([](const gw::Batch& part) {
               return gw::Batch{{"square", gw::Tensor::zeros({part.size(), part.size()})}};
             }),
             has_text("does not fit"));
  CHECK(predictor.predict(samples(3)["x"]).shape() == gw::Shape{3, 3});
}

TEST_CASE("a Predictor takes a Trainer's weights and buffers, after a resume too") {
  const Scratch scratch;
  gw::Communicator world = alone();
  Normed served;
  gw::Predictor predictor(served, {.device = gw::Device::cpu()});
  for (const std::int64_t steps : {3, 5}) {
    Normed model;
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{}, {.out = scratch.path(), .resume = true});
    CHECK(predictor.update_from(trainer) == trainer.steps());
    CHECK(state_of(served) == state_of(model));
    trainer.fit(gw::MemoryDataset(samples(20)), {.batch = 5, .steps = steps});
    CHECK(predictor.update_from(trainer) == steps);
    CHECK(state_of(served) == state_of(model));
    const gw::Tensor x = samples(7)["x"];
    CHECK(distance(predictor.predict(x).to_vector(), model(x).to_vector()) < 1e-5);
  }
}

TEST_CASE("a Predictor refuses a Trainer whose model is its own, or unlike it, or has a table") {
  gw::Communicator world = alone();
  const auto updating = [&](gw::Module& served, gw::Module& trained) {
    const gw::Trainer trainer(world, trained, loss_of(trained), gw::SGD{});
    return outcome_of([&] { gw::Predictor(served).update_from(trainer); });
  };
  Classifier model;
  Classifier wider(0, 9);
  Pair pair;
  gw::ReLU bare;
  gw::EmbeddingBag bag({.width = 2});
  CHECK_THAT(updating(model, model), has_text("Give the Predictor a second model"));
  CHECK_THAT(updating(model, wider), has_text("'hidden.weight' is float32 [9, 5] in the Trainer's"));
  CHECK_THAT(updating(pair, model), has_text("the Trainer's model has no 'a'"));
  CHECK_THAT(updating(bare, pair), has_text("the Predictor's model has no 'a'"));
  CHECK_THAT(updating(bare, bag), has_text("the table 'weight'"));
}

TEST_CASE("many threads predict with a table") {
  gw::Communicator world = alone();
  gw::EmbeddingBag bag({.width = 2, .initial_range = 1});
  const gw::Trainer trainer(world, bag, loss_of(bag), gw::SGD{});
  const gw::Tensor keys = gw::Tensor::copy_of<std::int64_t>({1, 2, 3, 4, 5, 6}, {6, 1});
  const Floats expected = bag(keys).to_vector();
  const gw::Predictor predictor(bag, {.micro_batch = 1});
  std::vector<std::future<Floats>> results(4);
  for (auto& result : results)
    result = std::async(std::launch::async, [&] { return predictor.predict(keys).to_vector(); });
  for (auto& result : results) CHECK(result.get() == expected);
}

TEST_CASE("threads that predict and update beside a Trainer see whole steps, in order") {
  const gw::Strategy strategy = GENERATE(gw::Strategy::allreduce, gw::Strategy::sharded, gw::Strategy::ps);
  constexpr int steps = 30;
  const auto results = results_of_workers({.hosts = "aa", .servers = 1}, [&](gw::Communicator& world) {
    Counter model;
    Counter served;
    gw::Predictor predictor(served, {.micro_batch = 1, .threads = 1});
    gw::Trainer trainer(world, model, model.loss(), gw::SGD{.lr = 1},
                        {.strategy = strategy, .bucket_bytes = 1});
    std::atomic<int> wrong = 0;
    std::atomic<int> reached = 0;
    std::vector<std::jthread> threads(world.rank() == 0 ? 3 : 0);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&](const std::stop_token& stop) {
        const gw::Device device = predictor.device();
        const auto stream =
            device.is_cpu() ? std::make_shared<const gw::Stream>() : gw::gpu_of(device).make_stream();
        const gw::DeviceScope own_stream(device, *stream);
        while (!stop.stop_requested()) {
          const std::int64_t taken = predictor.update_from(trainer);
          if (step_of(predictor.predict(Counter::input(3))) < taken) ++wrong;
          if (taken > reached) reached = static_cast<int>(taken);
        }
      });
    }
    const auto on_step = [&](const gw::StepResult& step) {
      if (step.step % 10 == 5 && !threads.empty() && !comes_true([&] { return reached > step.step - 5; }))
        ++wrong;
      if (step.step % 10 != 0) return;
      if (predictor.update_from(trainer) != step.step) ++wrong;
      if (step_of(predictor.predict(Counter::input())) != step.step) ++wrong;
    };
    trainer.fit(gw::MemoryDataset({{"x", Counter::input(4 * steps)}}), {.batch = 4, .on_step = on_step});
    threads.clear();
    return std::pair{wrong.load(), step_of(predictor.predict(Counter::input()))};
  });
  for (const auto& result : results) CHECK(result == std::pair<int, float>{0, steps});
}

TEST_CASE("an update waits neither for a prediction nor for a step, and changes neither") {
  gw::Communicator world = alone();
  Counter model;
  Counter served;
  gw::Predictor predictor(served, {.micro_batch = 1});
  std::optional<gw::Trainer> trainer;
  std::vector<std::int64_t> taken;
  const auto loss = [&](const gw::Batch& batch) {
    gw::Loss result = model.loss()(batch);  // which has counted a batch that is not yet of a whole step
    taken.push_back(std::async(std::launch::async, [&] { return predictor.update_from(*trainer); }).get());
    return result;
  };
  trainer.emplace(world, model, loss, gw::SGD{.lr = 1});
  trainer->step(Counter::batch());
  const gw::Batch results = predictor.predict(Counter::batch(), [&](const gw::Batch& part) {
    trainer->step(Counter::batch());
    return gw::Batch{{"own", served(part["x"])}, {"nested", predictor.predict(part["x"])}};
  });
  CHECK(taken == std::vector<std::int64_t>{0, 1, 2});
  CHECK(step_of(results["own"]) == 0);
  CHECK(step_of(results["nested"]) == 0);
  CHECK(step_of(predictor.predict(Counter::input())) == 2);
}

TEST_CASE("weights cannot be taken from inside an update, nor after one that failed") {
  // A loss without parameters earns a warning, which reaches the sink in the middle of the update.
  static thread_local std::function<void()> in_update;
  gw::set_log_sink([](gw::LogLevel, std::string_view) {
    if (in_update) std::exchange(in_update, {})();
  });
  gw::Communicator world = alone();
  Pair model;
  Pair served;
  gw::Predictor predictor(served);
  const auto loss = [&](const gw::Batch&) { return model.a.detach(); };
  gw::Trainer trainer(world, model, loss, gw::SGD{});
  std::string inside;
  in_update = [&] { inside = outcome_of([&] { predictor.update_from(trainer); }); };
  trainer.step(numbers({1}));
  CHECK_THAT(inside, has_text("in the middle of changing"));
  CHECK(predictor.update_from(trainer) == 1);

  const auto results = results_of_ranks(2, [](gw::Communicator& both) {
    Pair own;
    Pair copy;
    const auto constant = [&](const gw::Batch&) { return own.a.detach(); };
    gw::Trainer doomed(both, own, constant, gw::SGD{}, {.clip_norm = 1, .strategy = gw::Strategy::sharded});
    if (both.rank() == 0) in_update = [&] { both.abort("enough"); };
    outcome_of([&] { doomed.step(numbers({1})); });
    return outcome_of([&] { gw::Predictor(copy).update_from(doomed); });
  });
  gw::set_log_sink({});
  CHECK_THAT(results[0], has_text("failed in the middle of an update"));
}
