// The strategy sharded, against allreduce. python/test_strategies.py measures its memory.

#include <filesystem>

#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "train/jobs.hpp"
#include "train/run_files.hpp"

namespace {

using Floats = std::vector<float>;
constexpr gw::Strategy allreduce = gw::Strategy::allreduce;
constexpr gw::Strategy sharded = gw::Strategy::sharded;
const gw::AdamW adam{.lr = 0.02, .eps = 1e-3};

/// Its sizes divide by no number of ranks, and some are smaller than a rank's block.
struct Ragged : gw::Module {
  gw::Linear& first = add<gw::Linear>("first", 5, 37);
  gw::Linear& never = add<gw::Linear>("never", 7, 7);
  gw::Tensor nothing = add_parameter("nothing", gw::Tensor::zeros({0}));
  gw::Linear& sometimes = add<gw::Linear>("sometimes", 37, 37);
  gw::Linear& head = add<gw::Linear>("head", 37, 3);
  bool is_deep = true;

  [[nodiscard]] gw::Tensor forward(const gw::Tensor& x) const override {
    const gw::Tensor hidden = gw::tanh(first(x));
    return head(is_deep ? gw::tanh(sometimes(hidden)) : hidden);
  }
};

struct Outcome {
  Floats weights;
  Floats norms;
};

/// Batches of 4 leave a fifth rank empty, and an epoch's last leaves all but one so.
Outcome train_ragged(gw::Communicator& world, const gw::Optimizer& optimizer, gw::TrainerOptions options) {
  Ragged model;
  model.freeze("sometimes.bias");
  options.clip_norm = 0.8;
  gw::Trainer trainer(world, model, loss_of(model), optimizer, options);
  Outcome outcome;
  const auto on_step = [&](const gw::StepResult& step) {
    outcome.norms.push_back(static_cast<float>(step.gradient_norm.value()));
    model.is_deep = step.step % 3 != 0;
    if (step.step == 4) model.unfreeze();
    if (step.step == 7) model.freeze("first.weight");
  };
  trainer.fit(gw::MemoryDataset(samples(13)), {.batch = 4, .steps = 10, .on_step = on_step});
  outcome.weights = weights_of(model);
  return outcome;
}

Floats train_until(int ranks, std::int64_t steps, gw::TrainerOptions options) {
  options.resume = true;
  return results_of_ranks(ranks, [&](gw::Communicator& world) {
    Ragged model;
    gw::Trainer trainer(world, model, loss_of(model), adam, options);
    trainer.fit(gw::MemoryDataset(samples(40)), {.batch = 8, .steps = steps});
    return weights_of(model);
  })[0];
}

}  // namespace

TEST_CASE("sharded gives the weights that allreduce gives") {
  const int ranks = GENERATE(1, 2, 3, 4, 5);
  const std::size_t bucket_bytes = GENERATE(1, 1024, 1 << 20);
  const gw::Optimizer optimizer =
      bucket_bytes == 1024 ? gw::Optimizer(gw::SGD{.lr = 0.1, .momentum = 0.9}) : adam;
  CAPTURE(ranks, bucket_bytes);
  const auto results = results_of_ranks(ranks, [&](gw::Communicator& world) {
    const auto train = [&](gw::Strategy strategy) {
      gw::set_seed(world.rank());
      return train_ragged(
          world, optimizer,
          {.micro_batch = world.rank() % 2, .strategy = strategy, .bucket_bytes = bucket_bytes});
    };
    return std::pair{train(allreduce), train(sharded)};
  });
  for (const auto& [expected, actual] : results) {
    CHECK(distance(actual.weights, expected.weights) < 2e-6);
    CHECK(distance(actual.norms, expected.norms) < 2e-5);
    CHECK(actual.weights == results[0].second.weights);
    CHECK(actual.norms == results[0].second.norms);
  }
}

TEST_CASE("a sharded run on two ranks writes allreduce's checkpoint, and resumes to the same bytes") {
  const Scratch scratch;
  train_until(2, 8, {.out = scratch / "allreduce", .bucket_bytes = 1024});
  for (const std::int64_t steps : {3, 8})
    train_until(2, steps, {.out = scratch / "sharded", .strategy = sharded, .bucket_bytes = 1024});
  const std::string expected = state_in(scratch / "allreduce");
  REQUIRE(!expected.empty());
  CHECK((state_in(scratch / "sharded") == expected));
}

TEST_CASE("a run resumes across strategies, ranks and buckets") {
  const Scratch scratch;
  const auto out = scratch / "run";
  train_until(3, 2, {.out = out, .strategy = sharded, .bucket_bytes = 1});
  train_until(5, 4, {.out = out, .strategy = sharded});
  train_until(2, 6, {.out = out});
  train_until(1, 8, {.out = out, .strategy = sharded});
  const Floats weights = train_until(4, 10, {.out = out, .strategy = sharded, .bucket_bytes = 1024});
  CHECK(distance(weights, train_until(1, 10, {.out = scratch / "unbroken"})) < 2e-6);
}

TEST_CASE("sharded spends a compressed run's residuals as allreduce does") {
  const Scratch scratch;
  train_until(2, 3, {.out = scratch / "a", .compression = gw::Compression::int8});
  std::filesystem::copy(scratch / "a", scratch / "b");
  CHECK(train_until(2, 5, {.out = scratch / "a", .strategy = sharded}) ==
        train_until(2, 5, {.out = scratch / "b"}));
}

TEST_CASE("sharded moves no more than allreduce, and stages no weight or gradient on one host") {
  constexpr std::uint64_t layer_bytes = 256 * 256 * sizeof(float);
  const auto results = results_of_ranks(2, [](gw::Communicator& world) {
    gw::Linear model(256, 256, gw::Bias::no);
    const auto loss = [&](const gw::Batch& batch) { return gw::mean(gw::square(model(batch["x"]))); };
    gw::Trainer trainer(world, model, loss, gw::SGD{}, {.strategy = sharded});
    const gw::TrafficStats before = trainer.traffic();
    trainer.step({{"x", gw::Tensor::normal({2, 256})}});
    return std::pair{trainer.traffic().received_bytes - before.received_bytes,
                     trainer.traffic().staged_bytes - before.staged_bytes};
  });
  for (const auto& [received, staged] : results) {
    CHECK(received >= layer_bytes);
    CHECK(received < layer_bytes + 1024);
    // Ranks that share a GPU go through pinned buffers.
    if (device_for(0).is_cpu() || device_for(0) != device_for(1)) CHECK(staged < 1024);
  }
}

TEST_CASE("a sharded step that fails or is skipped changes nothing") {
  const auto results = results_of_ranks(3, [](gw::Communicator& world) {
    const auto train = [&](bool with_trouble) {
      gw::set_seed(0);
      Ragged model;
      int call = 0;
      const auto loss = [&](const gw::Batch& batch) -> gw::Loss {
        const gw::Tensor mean = loss_of(model)(batch).mean;
        ++call;
        if (!with_trouble || world.rank() != 1 || call == 1 || call > 3) return mean;
        if (call == 2) throw gw::Error("no");
        return mean / 0;
      };
      gw::Trainer trainer(world, model, loss, adam, {.strategy = sharded, .bucket_bytes = 1});
      for (int step = 0; step < (with_trouble ? 4 : 2); ++step) outcome_of([&] { trainer.step(samples(4)); });
      return weights_of(model);
    };
    return std::pair{train(true), train(false)};
  });
  for (const auto& [troubled, calm] : results) CHECK(troubled == calm);
}

TEST_CASE("options that cannot go together are refused by name") {
  gw::Communicator world = alone();
  Classifier model;
  const auto making = [&](const gw::TrainerOptions& options) {
    return outcome_of([&] { gw::Trainer(world, model, loss_of(model), adam, options); });
  };
  CHECK_THAT(making({.strategy = sharded, .staleness = 1}), has_text("staleness needs the strategy ps"));
  CHECK_THAT(making({.strategy = sharded, .compression = gw::Compression::bf16}),
             has_text("compression needs the strategy allreduce, since the strategy sharded"));
  CHECK_THAT(making({.sync_batch_norm = true, .strategy = gw::Strategy::ps, .staleness = 1}),
             has_text("InvalidArgument: Trainer: sync_batch_norm"));
  CHECK_THAT(making({.precision = static_cast<gw::Precision>(7)}), has_text("7 is not a Precision"));
}

TEST_CASE("ranks must agree on strategy, precision and sync_batch_norm") {
  using Case = std::pair<gw::TrainerOptions, std::string>;
  const Case odd = GENERATE(Case{{.strategy = sharded}, "the strategy sharded"},
                            Case{{.precision = gw::Precision::bf16}, "the precision bf16"},
                            Case{{.sync_batch_norm = true}, "sync_batch_norm on"});
  const auto results = results_of_ranks(2, [&](gw::Communicator& world) {
    Classifier model;
    const gw::TrainerOptions options = world.rank() == 1 ? odd.first : gw::TrainerOptions{};
    return outcome_of([&] { gw::Trainer(world, model, loss_of(model), adam, options); });
  });
  for (const std::string& outcome : results)
    CHECK_THAT(outcome, has_text("Mismatch") && has_text(odd.second));
}
