#include <chrono>
#include <cmath>
#include <thread>

#include "support/catch.hpp"
#include "train/jobs.hpp"

namespace {

/// Its gradient is the mean of "x" for both parameters.
gw::LossFunction mean_times_both(const Pair& model) {
  return [&model](const gw::Batch& batch) { return gw::mean(batch["x"] * (model.a + model.b)); };
}

/// Two layers of 64 KiB, with a place between them for an op of the test's own.
struct Wide : gw::Module {
  static constexpr std::uint64_t layer_bytes = 128 * 128 * sizeof(float);

  gw::Linear& first = add<gw::Linear>("first", 128, 128, gw::Bias::no);
  gw::Linear& second = add<gw::Linear>("second", 128, 128, gw::Bias::no);
  gw::Linear& unused = add<gw::Linear>("unused", 2, 2);
  std::function<void()> between_backwards = [] {};

  [[nodiscard]] gw::LossFunction loss() const {
    return [this](const gw::Batch& batch) {
      const gw::Tensor hidden = gw::custom_op(
          "between", {first(batch["x"])}, [](auto inputs) { return inputs[0].clone(); },
          [this](auto, const gw::Tensor&, const gw::Tensor& grad) {
            between_backwards();
            return std::vector{grad};
          });
      return gw::mean(gw::square(second(hidden)));
    };
  }

  static gw::Batch batch() { return {{"x", gw::Tensor::normal({4, 128})}}; }
};

gw::TrafficStats traffic_of_step(gw::Trainer& trainer) {
  const gw::TrafficStats before = trainer.traffic();
  trainer.step(Wide::batch());
  const gw::TrafficStats after = trainer.traffic();
  return {after.sent_bytes - before.sent_bytes, after.received_bytes - before.received_bytes,
          after.staged_bytes - before.staged_bytes};
}

}  // namespace

TEST_CASE("gradients, loss and metrics are averaged by the loss's weight") {
  const std::int64_t micro_batch = GENERATE(0, 1, 2);
  // A zero is a masked term: rank 0 has three terms, rank 1 one, and rank 2 only masked ones.
  const std::vector<std::vector<float>> shares{{1, 2, 3, 0}, {0, 0, 10}, {0}};
  const auto results = results_of_ranks(3, [&](gw::Communicator& world) {
    Pair model;
    const auto loss = [&](const gw::Batch& batch) {
      const gw::Tensor terms = gw::sum(batch["x"] > 0);
      gw::Loss result = gw::sum(batch["x"] * (model.a + 1)) / terms;
      result.weight = terms.item();
      result.metrics["rank " + std::to_string(world.rank())] = gw::sum(batch["x"]) / terms;
      return result;
    };
    gw::Trainer trainer(world, model, loss, gw::SGD{.lr = 1}, {.micro_batch = micro_batch});
    const gw::StepResult step = trainer.step(numbers(shares[world.rank()]));
    return std::pair{step, weights_of(model)};
  });
  for (const auto& [step, weights] : results) {
    CHECK(step.samples == 8);
    CHECK(step.loss == Approx(4));
    CHECK(step.metrics == std::map<std::string, double>{{"rank 0", 2}, {"rank 1", 10}});
    CHECK(distance(weights, {-4, 0}) < 1e-6);
  }
}

TEST_CASE("clipping applies to the mean gradient of all ranks") {
  const auto results = results_of_ranks(2, [](gw::Communicator& world) {
    Pair model;
    gw::Trainer trainer(world, model, mean_times_both(model), gw::SGD{.lr = 1}, {.clip_norm = 1});
    const gw::StepResult step = trainer.step(numbers({world.rank() == 0 ? 10.0F : -4.0F}));
    return std::pair{step.gradient_norm.value(), weights_of(model)};
  });
  for (const auto& [norm, weights] : results) {
    CHECK(norm == Approx(3 * std::sqrt(2)));
    CHECK(distance(weights, {-0.707107F, -0.707107F}) < 1e-5);
  }
}

TEST_CASE("a parameter that only an early micro-batch uses keeps its gradient") {
  gw::Communicator world = alone();
  Pair model;
  const auto loss = [&](const gw::Batch& batch) {
    return batch["x"] * (batch["x"].item() < 5 ? model.a : model.b);
  };
  gw::Trainer trainer(world, model, loss, gw::SGD{.lr = 1}, {.micro_batch = 1});
  trainer.step(numbers({2, 8}));
  CHECK(weights_of(model) == std::vector<float>{-1, -4});
}

TEST_CASE("a frozen parameter stands still, and its optimizer starts when it is unfrozen") {
  const auto results = results_of_ranks(2, [](gw::Communicator& world) {
    Pair model;
    model.freeze("b");
    gw::Trainer trainer(world, model, mean_times_both(model), gw::AdamW{.lr = 1, .weight_decay = 0});
    for (int step = 0; step < 3; ++step) trainer.step(numbers({1}));
    model.freeze("a");
    model.unfreeze("b");
    trainer.step(numbers({1}));
    return weights_of(model);
  });
  // With a steady gradient and the right bias correction, each of Adam's updates is the learning rate.
  for (const auto& weights : results) CHECK(distance(weights, {-3, -1}) < 1e-4);
}

TEST_CASE("frozen parameters cost no traffic, and gradients on one host are not staged") {
  const auto results = results_of_ranks(2, [](gw::Communicator& world) {
    Wide model;
    gw::Trainer trainer(world, model, model.loss(), gw::SGD{}, {.bucket_bytes = 1024});
    const gw::TrafficStats all = traffic_of_step(trainer);
    model.freeze("first.*");
    trainer.step(Wide::batch());
    const gw::TrafficStats half = traffic_of_step(trainer);
    model.freeze();
    trainer.step({});
    const gw::TrafficStats before = trainer.traffic();
    trainer.step({});
    return std::tuple{all, half, trainer.traffic().staged_bytes - before.staged_bytes};
  });
  for (const auto& [all, half, status_bytes] : results) {
    CHECK(all.received_bytes >= 2 * Wide::layer_bytes);
    CHECK(half.received_bytes == all.received_bytes - Wide::layer_bytes);
    // Ranks that share a GPU go through pinned buffers.
    if (device_for(0).is_cpu() || device_for(0) != device_for(1)) CHECK(all.staged_bytes == status_bytes);
  }
}

TEST_CASE("the first bucket arrives before backward has ended") {
  const auto results = results_of_ranks(2, [](gw::Communicator& world) {
    Wide model;
    gw::Trainer trainer(world, model, model.loss(), gw::SGD{}, {.bucket_bytes = 1024});
    const std::uint64_t before = trainer.traffic().received_bytes;
    std::uint64_t received = 0;
    model.between_backwards = [&] {
      const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
      while (received < Wide::layer_bytes && std::chrono::steady_clock::now() < deadline) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        received = trainer.traffic().received_bytes - before;
      }
    };
    trainer.step(Wide::batch());
    return received;
  });
  for (const std::uint64_t received : results) {
    CHECK(received >= Wide::layer_bytes);
    CHECK(received < 2 * Wide::layer_bytes);
  }
}

TEST_CASE("in a loop of one's own, each rank and each step has dropout masks of its own") {
  const auto results = results_of_ranks(2, [](gw::Communicator& world) {
    Pair model;
    std::vector<std::vector<float>> masks;
    const auto loss = [&](const gw::Batch& batch) {
      masks.push_back(gw::dropout(batch["x"], 0.5F).to_vector());
      return model.a;
    };
    gw::Trainer trainer(world, model, loss, gw::SGD{});
    for (int step = 0; step < 2; ++step) trainer.step(numbers(std::vector<float>(64, 1)));
    return masks;
  });
  CHECK(results[0][0] != results[1][0]);
  CHECK(results[0][0] != results[0][1]);
}

TEST_CASE("a model outlives its Trainer, and can have two") {
  gw::Communicator world = alone();
  Pair model;
  {
    gw::Trainer slow(world, model, mean_times_both(model), gw::SGD{.lr = 1});
    gw::Trainer fast(world, model, mean_times_both(model), gw::SGD{.lr = 10});
    slow.step(numbers({1}));
    fast.step(numbers({1}));
    fast = gw::Trainer(world, model, mean_times_both(model), gw::SGD{.lr = 100});
    fast.step(numbers({1}));
    slow.step(numbers({1}));
    CHECK(!model.a.grad().defined());
  }
  world.close();
  CHECK(weights_of(model) == std::vector<float>{-112, -112});
  (model.a * 3).backward();
  CHECK(model.a.grad().item() == 3);
}

TEST_CASE("a step that cannot change anything earns a warning") {
  gw::Communicator world = alone();
  Pair model;
  const CapturedLog log;
  SECTION("a loss without parameters") {
    gw::Trainer trainer(
        world, model, [&](const gw::Batch&) { return model.a.detach(); }, gw::SGD{});
    trainer.step(numbers({1}));
    CHECK_THAT(log.text(), has_text("no trainable parameter"));
  }
  SECTION("a schedule that has ended") {
    gw::Trainer trainer(world, model, mean_times_both(model), gw::SGD{},
                        {.schedule = {.decay = gw::Schedule::Decay::cosine, .total_steps = 1}});
    trainer.step(numbers({1}));
    CHECK(log.text().empty());
    CHECK(trainer.step(numbers({1})).lr == 0);
    CHECK_THAT(log.text(), has_text("the learning rate is zero"));
  }
}
