#include <cmath>
#include <limits>

#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "train/jobs.hpp"
#include "train/normed.hpp"

namespace {

using Floats = std::vector<float>;
using enum gw::Strategy;
constexpr float infinity = std::numeric_limits<float>::infinity();

/// Follows the mean and variance of "x", at half a step's pace. Its gradient does not depend on them.
struct Watcher : Pair {
  gw::BatchNorm& norm = add<gw::BatchNorm>("norm", 1, gw::BatchNormOptions{.momentum = 0.5F});

  [[nodiscard]] gw::LossFunction loss() const {
    return [this](const gw::Batch& batch) {
      const gw::Tensor& x = batch["x"];
      std::ignore = norm(gw::reshape(x, {batch.size(), 1}));
      if (x.to_vector()[0] == 13) throw gw::Error("unlucky");
      return x.to_vector()[0] == 7 ? a / 0 : a + b;
    };
  }
};

Floats train_normed(gw::Communicator& world, const gw::TrainerOptions& options, std::int64_t steps) {
  Normed model;
  gw::Trainer trainer(world, model, loss_of(model), gw::SGD{.lr = 0.1, .momentum = 0.5}, options);
  trainer.fit(gw::MemoryDataset(samples(54)), {.batch = 16, .steps = steps});
  return state_of(model);
}

}  // namespace

TEST_CASE("buffers become the mean of the ranks by their samples, which an empty rank does not dilute") {
  const gw::Strategy strategy = GENERATE(allreduce, sharded, ps);
  const std::vector<Floats> shares{{2, 6}, {10, 10, 10, 10, 10, 10}, {}};
  const auto results = results_of_workers({.servers = 1}, [&](gw::Communicator& world) {
    Watcher model;
    gw::Trainer trainer(world, model, model.loss(), gw::SGD{}, {.strategy = strategy});
    trainer.step(numbers(shares[world.rank()]));
    return buffers_of(model);
  });
  // Rank 0 has come to a mean of 2 and a variance of 4.5, and rank 1 to 5 and 0.5.
  for (const Floats& buffers : results) CHECK(buffers == Floats{4.25F, 1.5F, 1});
}

TEST_CASE("a step that fails or is skipped leaves the buffers as they were") {
  const auto results = results_of_ranks(2, [](gw::Communicator& world) {
    Watcher model;
    gw::Trainer trainer(world, model, model.loss(), gw::SGD{}, {.max_skipped_steps = 2});
    std::vector<std::pair<std::string, Floats>> seen;
    for (const Floats& odd : {Floats{2, 6}, Floats{13, 1}, Floats{7, 1}, Floats{3e30F, 1}, Floats{2, 6}}) {
      const std::string outcome = outcome_of([&] {
        trainer.step(numbers(world.rank() == 1 ? odd : Floats{2, 6}));
      });
      seen.emplace_back(outcome, buffers_of(model));
    }
    return seen;
  });
  for (const auto& seen : results) {
    for (int step = 0; step < 4; ++step) CHECK(seen[step].second == Floats{2, 4.5F, 1});
    CHECK_THAT(seen[1].first, has_text("unlucky"));
    CHECK_THAT(seen[3].first, has_text("the buffer 'norm.running_") && has_text("is not finite on rank 1"));
    CHECK(seen[4].second == Floats{3, 6.25F, 2});
  }
}

TEST_CASE("rank 0's buffers are spread, and those that no step changes keep their bits and cost no traffic") {
  struct Masked : Normed {
    explicit Masked(int rank)
        : mask(add_buffer("mask", gw::Tensor::full({4096}, rank == 0 ? -infinity : 0))),
          key(add_buffer("key", gw::Tensor::copy_of({(std::int64_t{1} << 60) + 1 + rank}, {}))) {}
    gw::Tensor mask;
    gw::Tensor key;
  };
  const auto results = results_of_ranks(3, [](gw::Communicator& world) {
    Masked model(world.rank());
    {
      const gw::TrainingMode learning;
      std::ignore = model(samples(9)["x"]);
    }
    model.freeze("early.*");
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{});
    const auto variances = [&] {
      return std::pair{model.early.running().variance.to_vector(), model.late.running().variance.to_vector()};
    };
    const auto before = variances();
    const std::uint64_t received = trainer.traffic().received_bytes;
    trainer.step(samples(3 + world.rank()));
    return std::tuple{before, variances(), model.mask.to_vector(), model.key.to_vector<std::int64_t>()[0],
                      trainer.traffic().received_bytes - received};
  });
  for (const auto& [before, after, mask, key, received] : results) {
    CHECK(before == std::get<0>(results[0]));
    CHECK(after == std::get<1>(results[0]));
    CHECK(after.first == before.first);
    CHECK(after.second != before.second);
    CHECK(mask == Floats(4096, -infinity));
    CHECK(key == (std::int64_t{1} << 60) + 1);
    CHECK(received < 4096 * sizeof(float));
  }
}

TEST_CASE("an infinity that the program writes into a buffer skips no step") {
  struct Masked : Normed {
    gw::Tensor mask = add_buffer("mask", gw::Tensor::zeros({2}));
  } model;
  model.move_to(gw::Device::cpu());
  gw::Communicator world = alone();
  gw::Trainer trainer(world, model, loss_of(model), gw::SGD{});
  model.mask.values()[0] = -infinity;
  CHECK(!trainer.step(samples(4)).skipped);
  CHECK(model.mask.to_vector() == Floats{-infinity, 0});
}

TEST_CASE("buffers are saved, and a resumed run equals an unbroken one") {
  const gw::Strategy strategy = GENERATE(allreduce, sharded);
  const Scratch scratch;
  const auto train = [&](const std::string& name, std::int64_t steps) {
    return results_of_ranks(3, [&](gw::Communicator& world) {
      return train_normed(world, {.out = scratch / name, .resume = true, .strategy = strategy}, steps);
    });
  };
  train("broken", 3);
  const auto unbroken = train("unbroken", 7);
  CHECK(train("broken", 7) == std::vector(3, unbroken[0]));
  Normed loaded;
  gw::load_weights(loaded, scratch / "broken/model.safetensors");
  CHECK(state_of(loaded) == unbroken[0]);
  CHECK(loaded.late.running().batches.item() == 7);
}

TEST_CASE("ranks whose buffers differ are a Mismatch") {
  struct Odd : Pair {
    explicit Odd(int rank) { add_buffer("table", gw::Tensor::zeros({2 + rank})); }
  };
  const auto results = results_of_ranks(2, [](gw::Communicator& world) {
    Odd model(world.rank());
    return outcome_of([&] { gw::Trainer(world, model, loss_of(model), gw::SGD{}); });
  });
  for (const std::string& outcome : results)
    CHECK_THAT(outcome, has_text("Mismatch") && has_text("buffer 'table'"));
}

TEST_CASE("buffers follow a model to its Trainer's device, and from one Trainer to another") {
  gw::Communicator world = alone();
  const gw::DeviceScope on_host(gw::Device::cpu());
  Watcher model;
  gw::Trainer first(world, model, model.loss(), gw::SGD{}, {.device = device_for(0)});
  CHECK(model.norm.running().mean.device() == device_for(0));
  gw::Trainer second(world, model, model.loss(), gw::SGD{}, {.device = gw::Device::cpu()});
  first.step(numbers({8, 8}));
  second.step(numbers({8, 8}));
  CHECK_THAT(outcome_of([&] { first.step(numbers({13, 8})); }), has_text("unlucky"));
  CHECK(buffers_of(model) == Floats{6, 0.25F, 2});
}

TEST_CASE("with staleness the ranks' buffers meet in their mean, without a skipped share") {
  const std::int64_t staleness = GENERATE(std::int64_t{1}, gw::unbounded_staleness);
  const auto results = results_of_workers({.servers = 1}, [&](gw::Communicator& world) {
    Watcher model;
    Watcher copy;
    gw::Predictor predictor(copy);
    gw::Trainer trainer(world, model, model.loss(), gw::SGD{}, {.strategy = ps, .staleness = staleness});
    const std::vector<Floats> shares{{4, 4}, Floats(6, 8), {}};
    for (int step = 0; step < 3; ++step)
      trainer.step(numbers(step == 1 && world.rank() == 1 ? Floats{7, 100} : shares[world.rank()]));
    trainer.synchronize();
    const Floats met = buffers_of(model);
    trainer.step(numbers({2, 2}));
    trainer.step({});
    const std::int64_t step = predictor.update_from(trainer);
    return std::tuple{met, buffers_of(model), buffers_of(copy), step};
  });
  for (const auto& [met, last, copied, step] : results) {
    // Rank 0 has 6 samples and has come to 3.5 and 1/8, and rank 1 has 12 and has come to 6 and 1/4.
    CHECK(distance(met, {93 / 18.0F, 3.75F / 18, 2}) < 1e-6);
    CHECK(distance(last, {met[0] / 2 + 1, met[1] / 2, 3}) < 1e-6);
    CHECK(last == std::get<1>(results[0]));
    CHECK(copied == last);
    CHECK(step == 4);
  }
}

TEST_CASE("with staleness, fit leaves all ranks with the buffers that it saves") {
  const Scratch scratch;
  const auto results = results_of_workers({.servers = 1}, [&](gw::Communicator& world) {
    return train_normed(world, {.out = scratch / "run", .strategy = ps, .staleness = 3}, 10);
  });
  Normed loaded;
  gw::load_weights(loaded, scratch / "run/model.safetensors");
  for (const Floats& state : results) CHECK(state == state_of(loaded));
}
