// Training on GPUs, against the CPU's result. The Trainer's own suite runs on GPUs too.

#include <algorithm>

#include "cuda/train/own_stream.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"
#include "train/jobs.hpp"

namespace {

using gw::Tensor;
using Floats = std::vector<float>;

int gpu_count() { return static_cast<int>(gw::list_gpus().size()); }

gw::Batch pictures(std::int64_t count, std::int64_t side) {
  std::vector<std::int64_t> labels(count);
  for (std::int64_t i = 0; i < count; ++i) labels[i] = i * 7 % 10;
  gw::set_seed(1);
  return {{"x", Tensor::normal({count, 1, side, side})}, {"y", Tensor::copy_of(labels, {count})}};
}

struct Trained {
  Floats first;
  Floats last;
  gw::FitResult result;
  std::string transport;
};

/// Two epochs of three steps, the last of them short.
Trained train_cnn(gw::Communicator& world, gw::Device device, const gw::Optimizer& optimizer,
                  gw::Strategy strategy = gw::Strategy::allreduce) {
  const gw::MemoryDataset data(pictures(21, 28));
  gw::set_seed(world.rank());
  const auto model = gw::make_model("cnn");
  Trained trained{.first = weights_of(*model)};
  std::optional<OwnStream> own;
  if (!device.is_cpu()) own.emplace(device);
  gw::Trainer trainer{
      world,
      *model,
      loss_of(*model),
      optimizer,
      {.clip_norm = 1, .device = device, .tf32 = false, .strategy = strategy, .bucket_bytes = 4096}};
  trained.result = trainer.fit(data, {.epochs = 2, .batch = 8});
  trained.result.test = trainer.evaluate(data);
  trained.last = weights_of(*model);
  trained.transport = trainer.transport();
  return trained;
}

TEST_CASE("two ranks train cnn to the CPU's weights") {
  // AdamW's usual eps would turn the rounding error of a gradient near zero into a whole step.
  const auto [backend, optimizer] = GENERATE(table<std::string, gw::Optimizer>(
      {{"nccl", gw::SGD{.lr = 0.05, .momentum = 0.9}}, {"engine", gw::AdamW{.lr = 1e-3, .eps = 1e-4}}}));
  CAPTURE(backend);
  if (backend == "nccl" && gpu_count() < 2) {
    WARN("skipped: NCCL needs a GPU for each rank");
    return;
  }
  gw::Communicator one = alone();
  const Trained expected = train_cnn(one, gw::Device::cpu(), optimizer);
  const double moved = distance(expected.first, expected.last);
  REQUIRE(moved > 1e-3);

  std::array<Trained, 2> ranks;
  gw::testing::run_ranks(2,
                         [&, optimizer = optimizer](gw::Communicator& world) {
                           ranks.at(world.rank()) =
                               train_cnn(world, gw::choose_device(world, "cuda").device, optimizer);
                         },
                         {.gpu = {.backend = backend}});
  CHECK(ranks[0].transport.starts_with(backend == "nccl" ? "nccl" : "pinned/"));
  CHECK((ranks[0].last == ranks[1].last));
  CHECK(distance(ranks[0].last, expected.last) < moved / 1000);
  CHECK(ranks[0].result.loss == Approx(expected.result.loss).epsilon(1e-5));
  CHECK(ranks[1].result.test->loss == Approx(expected.result.test->loss).epsilon(1e-5));
}

TEST_CASE("two ranks on GPUs and two servers train cnn to the CPU's weights") {
  const gw::SGD optimizer{.lr = 0.05, .momentum = 0.9};
  gw::Communicator one = alone();
  const Trained expected = train_cnn(one, gw::Device::cpu(), optimizer);
  const auto ranks = results_of_workers({"aa"}, [&](gw::Communicator& world) {
    return train_cnn(world, gw::choose_device(world, "cuda").device, optimizer, gw::Strategy::ps);
  });
  CHECK((ranks[0].last == ranks[1].last));
  CHECK(distance(ranks[0].last, expected.last) < distance(expected.first, expected.last) / 1000);
}

TEST_CASE("a run goes from the CPU to a GPU and back through its checkpoints") {
  const gw::MemoryDataset data(samples(40));
  const auto run = [&](const std::vector<gw::Device>& devices) {
    const Scratch folder;
    Floats weights;
    std::int64_t steps = 0;
    for (const gw::Device device : devices) {
      gw::Communicator world = alone();
      Classifier model(0.25F);
      gw::Trainer trainer{world,
                          model,
                          loss_of(model),
                          gw::AdamW{.lr = 0.01},
                          {.out = folder.path(), .resume = true, .device = device}};
      trainer.fit(data, {.batch = 16, .steps = steps += 4});
      weights = weights_of(model);
    }
    return weights;
  };
  constexpr gw::Device cpu = gw::Device::cpu();
  CHECK(distance(run({cpu, gw::Device::cuda(), cpu}), run({cpu, cpu, cpu})) < 1e-5);
}

TEST_CASE("a bad label on one GPU fails the step on all ranks, and changes nothing") {
  const auto outcomes = results_of_ranks(2, [](gw::Communicator& world) {
    Classifier model;
    gw::Trainer trainer{world,
                        model,
                        loss_of(model),
                        gw::SGD{.lr = 0.1},
                        {.device = gw::choose_device(world, "cuda").device}};
    const Floats before = weights_of(model);
    const gw::Batch batch = samples(6);
    if (world.rank() == 1) batch["y"].values<std::int64_t>()[4] = -7;
    std::string outcome = outcome_of([&] { trainer.step(batch); });
    if (weights_of(model) != before) return outcome + " and the weights moved";
    return trainer.step(samples(6)).skipped ? outcome + " and the next step was skipped" : outcome + ".";
  });
  CHECK_THAT(outcomes[0], has_text("PeerError(1): the loss failed on rank 1"));
  for (const std::string& outcome : outcomes)
    CHECK_THAT(outcome, has_text("cross_entropy: label -7 is out of range: it must be from 0 to 2."));
}

TEST_CASE("a step reports a bad value on another device than its own") {
  gw::Communicator world = alone();
  Classifier model;
  gw::Trainer trainer{world, model, loss_of(model), gw::SGD{}, {.device = gw::Device::cpu()}};
  gw::cast(Tensor::full({}, 300, gw::Device::cuda()), gw::DType::uint8);
  CHECK_THAT(outcome_of([&] { trainer.step(samples(4)); }), has_text("300 does not fit"));
}

TEST_CASE("ranks take the GPUs in turn, and must all have one or none") {
  const auto devices =
      results_of_ranks(3, [](gw::Communicator& world) { return gw::choose_device(world).device; });
  for (int rank = 0; rank < 3; ++rank) CHECK(devices[rank] == gw::Device::cuda(rank % gpu_count()));

  const auto outcomes = results_of_ranks(2, [](gw::Communicator& world) {
    Classifier model;
    const gw::Device device = world.rank() == 0 ? gw::Device::cpu() : gw::Device::cuda();
    return outcome_of([&] {
             gw::Trainer{world, model, loss_of(model), gw::SGD{}, {.device = device}};
           }) +
           outcome_of([&] { gw::choose_device(world, world.rank() == 0 ? "cuda:0" : "cuda:999"); });
  });
  for (const std::string& outcome : outcomes) {
    CHECK_THAT(outcome, has_text("Mismatch: Trainer: rank 1") && has_text("has a GPU as its device"));
    CHECK_THAT(outcome, has_text("on rank 1") && has_text("there is no cuda:999"));
  }
}

}  // namespace
