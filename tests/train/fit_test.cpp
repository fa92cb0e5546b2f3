#include <algorithm>
#include <numeric>

#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "train/jobs.hpp"

namespace {

struct Trained {
  std::vector<float> weights;
  gw::FitResult result;
};

/// The last batch has two samples, so some ranks get none.
std::vector<Trained> train_with(int workers, float dropout, std::int64_t micro_batch) {
  const gw::DataSplits data{.train = std::make_shared<gw::MemoryDataset>(samples(23)),
                            .test = std::make_shared<gw::MemoryDataset>(samples(11))};
  return results_of_ranks(workers, [&](gw::Communicator& world) {
    Classifier model(dropout);
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{.lr = 0.5},
                        {.micro_batch = micro_batch, .seed = 3, .bucket_bytes = 64});
    const gw::FitResult result = trainer.fit(data, {.epochs = 3, .batch = 7});
    return Trained{weights_of(model), result};
  });
}

}  // namespace

TEST_CASE("any number of workers trains the model that one worker does") {
  const float dropout = GENERATE(0.0F, 0.3F);
  const Trained one = train_with(1, dropout, 0).front();
  REQUIRE(one.result.steps == 12);
  REQUIRE(one.result.test->loss < 0.8);  // it starts near ln 3

  for (const auto& [workers, micro_batch] : {std::pair{1, 3}, {2, 0}, {2, 3}, {3, 0}, {5, 0}, {5, 1}}) {
    CAPTURE(dropout, workers, micro_batch);
    const std::vector<Trained> ranks = train_with(workers, dropout, micro_batch);
    CHECK(distance(ranks[0].weights, one.weights) < 2e-6);
    for (const Trained& rank : ranks) {
      CHECK(rank.weights == ranks[0].weights);
      CHECK(rank.result.loss == Approx(one.result.loss));
      CHECK(rank.result.test->samples == 11);
      CHECK(rank.result.test->loss == Approx(one.result.test->loss));
    }
  }
}

TEST_CASE(
    "noise from a dataset and a loss is fresh for each sample, and the same for any number of workers") {
  struct Noise : gw::Dataset {
    [[nodiscard]] std::int64_t size() const override { return 7; }
    [[nodiscard]] gw::Batch get(std::span<const std::int64_t> indices) const override {
      return {{"x", gw::Tensor::uniform({std::ssize(indices), 2})}};
    }
  };
  const auto drawn_by = [](int workers) {
    std::vector<float> all;
    for (const std::vector<float>& own : results_of_ranks(workers, [](gw::Communicator& world) {
           Pair model;
           std::vector<float> drawn;
           const auto loss = [&](const gw::Batch& batch) {
             const gw::Tensor both = gw::cat({batch["x"], gw::Tensor::uniform({batch.size(), 2})});
             for (const float value : both.to_vector()) drawn.push_back(value);
             return model.a;
           };
           gw::Trainer(world, model, loss, gw::SGD{}).fit(Noise{}, {.epochs = 2, .batch = 5});
           return drawn;
         })) {
      all.insert(all.end(), own.begin(), own.end());
    }
    std::ranges::sort(all);
    return all;
  };
  const std::vector<float> one = drawn_by(1);
  CHECK(one.size() == 2 * 7 * 4);
  CHECK(std::ranges::adjacent_find(one) == one.end());
  CHECK(drawn_by(3) == one);
}

TEST_CASE("a backward pass inside the loss leaves the step's gradient alone") {
  gw::Communicator world = alone();
  Pair model;
  const auto loss = [&](const gw::Batch& batch) {
    const gw::Tensor x = batch["x"].clone().set_requires_grad();
    gw::sum(x * (model.a + 3)).backward();
    CHECK(x.grad().item() == 3);
    model.a.clear_grad();
    return gw::mean(batch["x"] * model.a);
  };
  gw::Trainer(world, model, loss, gw::SGD{.lr = 1}, {.micro_batch = 1}).step(numbers({1, 5}));
  CHECK(model.a.item() == -3);
}

TEST_CASE("an epoch visits each sample once, in an order that seed and epoch decide") {
  std::vector<float> all(20);
  std::iota(all.begin(), all.end(), 0.0F);
  const auto order_with = [&](std::uint64_t seed) {
    gw::Communicator world = alone();
    Pair model;
    std::vector<std::vector<float>> epochs(1);
    const auto loss = [&](const gw::Batch& batch) {
      for (const float sample : batch["x"].to_vector()) epochs.back().push_back(sample);
      return model.a;
    };
    gw::Trainer trainer(world, model, loss, gw::SGD{}, {.seed = seed});
    trainer.fit(
        gw::MemoryDataset(numbers(all)),
        {.epochs = 2, .batch = 6, .on_epoch = [&](const gw::EpochResult&) { epochs.emplace_back(); }});
    return epochs;
  };
  const auto epochs = order_with(1);
  CHECK(std::ranges::is_permutation(epochs[0], all));
  CHECK(std::ranges::is_permutation(epochs[1], all));
  CHECK(epochs[0] != epochs[1]);
  CHECK(order_with(1) == epochs);
  CHECK(order_with(2) != epochs);
}

TEST_CASE("epochs and steps count from the start of the run") {
  gw::Communicator world = alone();
  Classifier model;
  const gw::MemoryDataset data(samples(10));
  gw::Trainer trainer(world, model, loss_of(model), gw::SGD{});

  CHECK(trainer.fit(data, {.batch = 4, .steps = 4}).steps == 4);
  CHECK(trainer.fit(data, {.epochs = 2, .batch = 4}).steps == 6);
  trainer.step(samples(3));
  CHECK(trainer.fit(gw::MemoryDataset(samples(5)), {.epochs = 3, .batch = 3}).steps == 9);

  const CapturedLog log;
  CHECK(trainer.fit(data, {.epochs = 3}).steps == 9);
  CHECK_THAT(log.text(), has_text("nothing to do"));
}

TEST_CASE("dropout is active in the loss of a step, and not in evaluation or callbacks") {
  gw::Communicator world = alone();
  Pair model;
  const auto loss = [&](const gw::Batch&) { return model.a * 0 + (gw::is_training() ? 1 : 0); };
  const gw::MemoryDataset data(samples(4));
  gw::Trainer trainer(world, model, loss, gw::SGD{});
  const auto on_step = [&](const gw::StepResult& step) {
    CHECK(step.loss == 1);
    CHECK(step.last_step == 2);
    CHECK(!gw::is_training());
    CHECK(trainer.evaluate(data).loss == 0);
  };
  CHECK(trainer.fit(data, {.batch = 2, .on_step = on_step}).loss == 1);
}

TEST_CASE("a run that diverges keeps its last sound checkpoint") {
  const Scratch out;
  gw::Communicator world = alone();
  Pair model;
  const auto loss = [&](const gw::Batch& batch) { return gw::mean(model.a / batch["x"]); };
  const gw::TrainerOptions options{.out = out.path(), .resume = true, .checkpoint_every = 1};
  {
    gw::Trainer trainer(world, model, loss, gw::SGD{}, options);
    CHECK_FALSE(trainer.step(numbers({1})).skipped);
    CHECK(trainer.step(numbers({0})).skipped);
  }
  CHECK(gw::Trainer(world, model, loss, gw::SGD{}, options).steps() == 1);
}

TEST_CASE("a stop that comes with the last step is reported") {
  gw::Communicator world = alone();
  Classifier model;
  gw::Trainer trainer(world, model, loss_of(model), gw::SGD{});
  const gw::MemoryDataset data(samples(3));
  const gw::FitResult late = trainer.fit(data, {.on_step = [&](const auto&) { trainer.request_stop(); }});
  CHECK((late.stop_requested && !late.stopped));
  CHECK_FALSE(trainer.fit(data, {.epochs = 2}).stop_requested);
}

TEST_CASE("one rank's request stops all ranks at the same step") {
  const gw::MemoryDataset data(samples(12));
  const auto results = results_of_ranks(3, [&](gw::Communicator& world) {
    Classifier model;
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{});
    const auto stop_on_rank_2 = [&](const auto&) {
      if (world.rank() == 2) trainer.request_stop();
    };
    return std::array{trainer.fit(data, {.epochs = 3, .batch = 3, .on_step = stop_on_rank_2}),
                      trainer.fit(data, {.epochs = 3, .batch = 3, .on_epoch = stop_on_rank_2}),
                      trainer.fit(data, {.epochs = 3, .batch = 3})};
  });
  for (const auto& [from_step, from_epoch, to_the_end] : results) {
    CHECK((from_step.stopped && from_step.steps == 2));
    CHECK((from_epoch.stopped && from_epoch.steps == 4));
    CHECK((!to_the_end.stopped && to_the_end.steps == 12));
  }
}
