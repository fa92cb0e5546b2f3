// Synchronous training on parameter servers. process/test_train_field_cases.py has more.

#include <stdexcept>

#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "train/jobs.hpp"

namespace {

constexpr gw::Strategy ps = gw::Strategy::ps;

struct Trained {
  std::vector<float> weights;
  double last_norm = 0;
  std::int64_t first_step = 0;
  std::uint64_t pushed_bytes = 0;
};

/// Epochs of four steps, whose last has fewer samples than there are workers. The second freezes a parameter.
/// No size divides by three.
Trained train(gw::Communicator& world, const gw::Optimizer& optimizer, gw::TrainerOptions options,
              std::int64_t steps = 12) {
  Classifier model(0.2F, 37);
  options.schedule.warmup_steps = 3;
  options.clip_norm = 0.5;
  gw::Trainer trainer(world, model, loss_of(model), optimizer, options);
  Trained trained{.first_step = trainer.steps()};
  const auto on_step = [&](const gw::StepResult& step) {
    trained.last_norm = step.gradient_norm.value();
    if (step.step == 4) model.freeze("hidden.bias");
    if (step.step == 5) model.unfreeze();
  };
  trainer.fit(gw::MemoryDataset(samples(23)), {.batch = 7, .steps = steps, .on_step = on_step});
  trained.weights = weights_of(model);
  trained.pushed_bytes = trainer.pushed_bytes();
  return trained;
}

/// AdamW's usual eps would turn the rounding error of a gradient near zero into a whole step.
const gw::Optimizer adam = gw::AdamW{.lr = 0.05, .eps = 1e-3};

Trained train_alone(const gw::Optimizer& optimizer) {
  gw::Communicator world = alone();
  return train(world, optimizer, {});
}

}  // namespace

TEST_CASE("three workers and two servers train to one worker's weights") {
  const auto [hosts, bucket_bytes, optimizer] = GENERATE(table<std::string, std::size_t, gw::Optimizer>({
      {"aaa", 1, adam},
      {"aaa", 1 << 20, gw::SGD{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1}},
      {"bab", 400, adam},
      {"abc", 400, adam},
  }));
  CAPTURE(hosts, bucket_bytes);
  const Trained expected = train_alone(optimizer);
  const auto results =
      results_of_workers({hosts}, [&, bytes = bucket_bytes, rule = optimizer](gw::Communicator& world) {
        return train(world, rule, {.strategy = ps, .bucket_bytes = bytes});
      });
  for (const Trained& trained : results) {
    CHECK(distance(trained.weights, expected.weights) < 1e-5);
    CHECK(trained.weights == results[0].weights);
    CHECK(trained.last_norm == Approx(expected.last_norm).epsilon(1e-4));
  }
}

TEST_CASE("each host pushes a model's bytes once, and frozen ones not at all") {
  const auto [hosts, copies] = GENERATE(table<std::string, int>({{"aaa", 1}, {"aab", 2}, {"abc", 3}}));
  const auto results = results_of_workers({hosts}, [](gw::Communicator& world) {
    Classifier model;
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{}, {.strategy = ps});
    trainer.step(samples(2));
    const std::uint64_t whole = trainer.pushed_bytes();
    model.freeze("hidden.*");
    trainer.step(samples(2));
    return std::pair{whole, trainer.pushed_bytes() - whole};
  });
  for (const auto& [whole, head] : results) {
    CHECK(whole == copies * (6 * 8 + 9 * 3) * sizeof(float));
    CHECK(head == copies * 9 * 3 * sizeof(float));
  }
}

TEST_CASE("on one host, gradients leave during backward and nothing but the status is staged") {
  if (!device_for(0).is_cpu()) {
    WARN("skipped: a GPU's memory reaches a server through pinned buffers");
    return;
  }
  constexpr std::uint64_t layer_bytes = 256 * 256 * sizeof(float);
  struct Wide : gw::Module {
    gw::Linear& first = add<gw::Linear>("first", 256, 256, gw::Bias::no);
    gw::Linear& second = add<gw::Linear>("second", 256, 256, gw::Bias::no);
  };
  const std::string hosts = GENERATE("a", "aa");
  const auto results = results_of_workers({hosts}, [&](gw::Communicator& world) {
    Wide model;
    std::function<void()> between_backwards;
    const auto loss = [&](const gw::Batch& batch) {
      const gw::Tensor hidden = gw::custom_op(
          "between", {model.first(batch["x"])}, [](auto inputs) { return inputs[0].clone(); },
          [&](auto, const gw::Tensor&, const gw::Tensor& grad) {
            between_backwards();
            return std::vector{grad};
          });
      return gw::mean(gw::square(model.second(hidden)));
    };
    gw::Trainer trainer(world, model, loss, gw::SGD{}, {.strategy = ps, .bucket_bytes = 1024});
    const gw::TrafficStats before = trainer.traffic();
    bool left_early = false;
    // With two ranks, half of it goes to the other and half to the servers.
    between_backwards = [&] {
      left_early =
          comes_true([&] { return trainer.traffic().sent_bytes - before.sent_bytes >= layer_bytes; });
    };
    trainer.step({{"x", gw::Tensor::normal({4, 256})}});
    return std::pair{left_early, trainer.traffic().staged_bytes - before.staged_bytes};
  });
  for (const auto& [left_early, staged_bytes] : results) {
    CHECK(left_early);
    CHECK(staged_bytes < 1024);
  }
}

TEST_CASE("a step that fails on one rank leaves nothing on the servers") {
  const std::string hosts = GENERATE("aa", "ab");
  const auto results = results_of_workers({hosts}, [](gw::Communicator& world) {
    Pair model;
    const auto loss = [&](const gw::Batch& batch) {
      if (batch["x"].item() < 0) throw std::runtime_error("planted");
      return batch["x"] * model.a;
    };
    gw::Trainer trainer(world, model, loss, gw::SGD{.lr = 1}, {.strategy = ps});
    std::string outcome = outcome_of([&] { trainer.step(numbers({world.rank() == 1 ? -1.0F : 100.0F})); });
    trainer.step(numbers({3}));
    return std::pair{outcome, weights_of(model)};
  });
  for (const auto& [outcome, weights] : results) {
    CHECK_THAT(outcome, has_text("the loss failed on rank 1"));
    CHECK(weights == std::vector<float>{-3, 0});
  }
}

TEST_CASE("with servers, a freeze on one rank of a host is a Mismatch") {
  std::vector<std::string> outcomes(2);
  outcome_of([&] {  // the servers end with the job's error
    results_of_workers({"aa"}, [&](gw::Communicator& world) {
      Pair model;
      gw::Trainer trainer(world, model, [&](const gw::Batch&) { return model.a + model.b; }, gw::SGD{},
                          {.strategy = ps});
      if (world.rank() == 1) model.freeze("a");
      outcomes[world.rank()] = outcome_of([&] { trainer.step(numbers({1})); });
      return 0;
    });
  });
  for (const std::string& outcome : outcomes) CHECK_THAT(outcome, has_text("Mismatch"));
}

TEST_CASE("two Trainers on servers take turns on one model") {
  const auto results = results_of_workers({"aa", 1}, [](gw::Communicator& world) {
    Pair model;
    const auto loss = [&](const gw::Batch&) { return model.a + model.b; };
    gw::Trainer slow(world, model, loss, gw::SGD{.lr = 1}, {.strategy = ps});
    gw::Trainer fast(world, model, loss, gw::SGD{.lr = 10}, {.strategy = ps});
    for (gw::Trainer* trainer : {&slow, &fast, &slow}) trainer->step(numbers({1}));
    return weights_of(model);
  });
  for (const auto& weights : results) CHECK(weights == std::vector<float>{-12, -12});
}

TEST_CASE("a checkpoint goes from allreduce to servers, to more servers, and back") {
  const gw::Optimizer optimizer = GENERATE(as<gw::Optimizer>{}, adam, gw::SGD{.lr = 0.1, .momentum = 0.9});
  const Trained expected = train_alone(optimizer);
  const Scratch scratch;
  const auto go_on = [&](const Cluster& cluster, gw::Strategy strategy, std::int64_t steps) {
    return results_of_workers(cluster,
                              [&](gw::Communicator& world) {
                                return train(world, optimizer,
                                             {.out = scratch.path(), .resume = true, .strategy = strategy},
                                             steps);
                              })
        .back();
  };
  go_on({"aa", 0}, gw::Strategy::allreduce, 6);  // by now the parameters differ in their numbers of updates
  CHECK(go_on({"aab", 1}, ps, 7).first_step == 6);
  CHECK(go_on({"a", 3}, ps, 10).first_step == 7);
  const Trained last = go_on({"aa", 0}, gw::Strategy::allreduce, 12);
  CHECK(last.first_step == 10);
  CHECK(distance(last.weights, expected.weights) < 1e-5);
}

TEST_CASE("strategies that cannot be used are refused") {
  gw::Communicator world = alone();
  Classifier model;
  const auto making = [&](const gw::TrainerOptions& options) {
    return outcome_of([&] { const gw::Trainer trainer(world, model, loss_of(model), gw::SGD{}, options); });
  };
  CHECK_THAT(making({.strategy = ps}), has_text("gradwire run --servers"));
  CHECK_THAT(making({.staleness = 1}), has_text("staleness needs the strategy ps"));
  CHECK_THAT(making({.strategy = ps, .staleness = -1}), has_text("staleness is -1"));
  CHECK_THAT(making({.strategy = ps, .staleness = 5000}), has_text("at most 4096 or unbounded"));

  const auto outcomes = results_of_workers({"aa", 1}, [](gw::Communicator& workers) {
    Classifier own;
    return outcome_of([&] {
      const gw::Trainer trainer(workers, own, loss_of(own), gw::SGD{},
                                {.strategy = ps, .staleness = workers.rank()});
    });
  });
  for (const std::string& outcome : outcomes) CHECK_THAT(outcome, has_text("has staleness 1 where rank 0"));
}

TEST_CASE("values that a frozen parameter is given are those that it later trains from") {
  const auto results = results_of_workers({"a", 1}, [](gw::Communicator& world) {
    gw::Linear model(1, 1);
    const auto loss = [&](const gw::Batch& batch) { return gw::mean(model(batch["x"])); };
    const gw::Batch one{{"x", gw::Tensor::copy_of({1.0F}, {1, 1})}};
    gw::Trainer trainer(world, model, loss, gw::SGD{.lr = 1}, {.device = gw::Device::cpu(), .strategy = ps});
    model.freeze("weight");
    trainer.step(one);
    model.weight().values()[0] = 7;
    model.unfreeze();
    trainer.step(one);
    return model.weight().to_vector();
  });
  CHECK(results.front() == std::vector<float>{6});
}
