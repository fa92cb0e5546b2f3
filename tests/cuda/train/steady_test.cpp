// What a steady step asks of CUDA, and the order of the loader's copies. Only the stand-ins can tell.

#include <numeric>

#include "cuda/stand_in/device.hpp"
#include "cuda/train/own_stream.hpp"
#include "data/loader.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "train/jobs.hpp"

namespace {

using gw::Tensor;

constexpr gw::Device gpu = gw::Device::cuda();

TEST_CASE("a steady step allocates nothing, and waits only for the loss that it returns") {
  const auto [name, most_kernels] = GENERATE(table<std::string, std::uint64_t>({{"mlp", 40}, {"cnn", 50}}));
  CAPTURE(name);
  gw::Communicator world = alone();
  const auto model = gw::make_model(name, {.input = {1, 8, 8}});
  gw::Trainer trainer{world, *model, loss_of(*model), gw::AdamW{}, {.device = gpu}};
  const gw::Batch batch{{"x", Tensor::normal({4, 1, 8, 8})}, {"y", Tensor::zeros({4}, gw::DType::int64)}};
  for (int step = 0; step < 2; ++step) trainer.step(batch);

  const gw::stand_in::Counters before = gw::stand_in::counters();
  trainer.step(batch);
  const gw::stand_in::Counters after = gw::stand_in::counters();
  CHECK(after.allocations == before.allocations);
  CHECK(after.waits - before.waits == 1);
  CHECK(after.pageable_copies == before.pageable_copies);
  CHECK(after.kernels - before.kernels <= most_kernels);
}

TEST_CASE("a steady compressed step allocates nothing") {
  const auto allocations = results_of_ranks(2, [](gw::Communicator& world) {
    Classifier model;
    gw::Trainer trainer{world,
                        model,
                        loss_of(model),
                        gw::AdamW{},
                        {.clip_norm = 1e-3,
                         .device = gw::Device::cuda(world.rank()),
                         .compression = gw::Compression::int8,
                         .bucket_bytes = 1}};
    for (int step = 0; step < 3; ++step) trainer.step(samples(4));
    world.barrier();
    const std::uint64_t before = gw::stand_in::counters().allocations;
    for (int step = 0; step < 3; ++step) trainer.step(samples(4));
    return gw::stand_in::counters().allocations - before;
  });
  CHECK(allocations == std::vector<std::uint64_t>{0, 0});
}

TEST_CASE("fit's batches cost its thread no further wait") {
  gw::Communicator world = alone();
  Classifier model;
  gw::Trainer trainer{world, model, loss_of(model), gw::AdamW{}, {.device = gpu}};
  std::vector<std::uint64_t> waits;
  std::size_t norms = 0;  // each of which is read from the GPU
  const auto note_waits = [&](const gw::StepResult& step) {
    if (step.gradient_norm && !waits.empty()) ++norms;
    waits.push_back(gw::stand_in::counters().own_waits);
  };
  trainer.fit(gw::MemoryDataset(samples(160)), {.batch = 4, .on_step = note_waits});
  CHECK(norms == 4);
  CHECK(waits.back() - waits.front() <= waits.size() - 1 + norms);
}

TEST_CASE("with two ranks, the host queues all of backward before it waits") {
  const auto waits = results_of_ranks(2, [](gw::Communicator& world) {
    Classifier model;
    std::uint64_t at_the_end = 0;
    const auto note_waits = [&](std::span<const Tensor>, const Tensor&, const Tensor& dy) {
      at_the_end = gw::stand_in::counters().own_waits;
      return std::vector{dy};
    };
    // The op that is applied first is the last that backward visits, after the buckets of all later ones.
    const auto loss = [&](const gw::Batch& batch) {
      const Tensor weight = gw::custom_op(
          "last", {model.parameters()[0].tensor}, [](std::span<const Tensor> x) { return x[0]; }, note_waits);
      return gw::cross_entropy(model.head(gw::linear(batch["x"], weight)), batch["y"]);
    };
    gw::Trainer trainer{
        world, model, loss, gw::SGD{}, {.device = gw::Device::cuda(world.rank()), .bucket_bytes = 1}};
    trainer.step(samples(4));
    const std::uint64_t before = gw::stand_in::counters().own_waits;
    trainer.step(samples(4));
    return at_the_end - before;
  });
  CHECK(waits == std::vector<std::uint64_t>{0, 0});
}

TEST_CASE("a GPU that fails is named on the other rank") {
  const auto outcomes = results_of_ranks(2, [](gw::Communicator& world) {
    const int index = 2 * world.rank();  // no other test needs the third
    Classifier model;
    gw::Trainer trainer{world, model, loss_of(model), gw::SGD{}, {.device = gw::Device::cuda(index)}};
    return outcome_of([&] {
      trainer.step(samples(4));
      if (world.rank() == 1) gw::stand_in::fail_gpu(index);
      trainer.step(samples(4));
    });
  });
  CHECK_THAT(outcomes[0], has_text("PeerLost") && has_text("lost rank 1"));
  for (const std::string& outcome : outcomes) CHECK_THAT(outcome, has_text("cudaErrorIllegalAddress"));
}

TEST_CASE("a block that is let go on another stream is not reused under that stream's work") {
  Tensor x = Tensor::full({12'345}, 4, gpu);
  const float* const address = x.data();
  const OwnStream own;
  const Tensor y = std::exchange(x, {}) * 2;
  const float* reused = nullptr;
  std::thread([&] {
    reused = Tensor::full({12'345}, 100, gpu).data();
    gw::synchronize();
  }).join();
  REQUIRE(reused == address);
  CHECK(gw::mean(y).item() == 8);
}

TEST_CASE("synchronize waits for a GPU that no scope names") {
  const Tensor source = Tensor::full({4}, 3, gpu);
  const Tensor doubled = source * 2;
  gw::synchronize();
  CHECK(*reinterpret_cast<const float*>(gw::stand_in::alias_of(doubled.data())) == 6);
}

TEST_CASE("a collective follows the scope's stream") {
  const auto sums = results_of_ranks(2, [](gw::Communicator& world) {
    const OwnStream own(gw::Device::cuda(world.rank()));
    const Tensor x = Tensor::full({4}, 1) * 3;
    world.allreduce({x.data(), 4, gw::DType::float32, x.device()});
    return gw::mean(x).item();
  });
  CHECK(sums == std::vector<double>{6, 6});
}

TEST_CASE("a rank that runs out of memory while setting up leaves the job usable") {
  const auto outcomes = results_of_ranks(2, [](gw::Communicator& world) {
    const gw::Device device = gw::choose_device(world, "cuda").device;
    gw::Linear model(2048, 2048);
    std::vector<Tensor> ballast;
    const auto fill_up = [&] {
      while (world.rank() == 1) ballast.push_back(Tensor::empty({1 << 20}, gw::DType::float32, device));
    };
    error_of<gw::OutOfMemory>(fill_up);
    std::string outcome = outcome_of([&] {
      gw::Trainer{world, model, loss_of(model), gw::AdamW{}, {.device = device}};
    });
    world.barrier();
    return outcome;
  });
  CHECK_THAT(outcomes[0], has_text("PeerError(1): setting up failed on rank 1") && has_text("out of memory"));
  CHECK_THAT(outcomes[1], has_text("OutOfMemory: setting up failed on rank 1"));
}

/// Sample i is 256 times the number i.
gw::MemoryDataset counting(std::int64_t samples) {
  std::vector<float> numbers(samples);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  return gw::MemoryDataset({{"x", Tensor::copy_of(numbers, {samples, 1}) + Tensor::zeros({256})}});
}

// Nothing is read until the end, so all the work is still queued when a batch's memory is used again.
TEST_CASE("batches arrive before they are used, and overwrite nothing that is yet to be read") {
  constexpr std::int64_t steps = 4 * gw::Loader::max_batches_ahead;
  const gw::MemoryDataset data = counting(steps);
  const OwnStream own;
  gw::Loader loader(data, {.device = gpu});
  loader.next_chunk();
  std::vector<Tensor> means;
  while (std::ssize(means) < steps) means.push_back(gw::mean(loader.next_share().batch["x"]));
  for (std::int64_t step = steps; step-- > 0;) CHECK(means[step].item() == step);
}

TEST_CASE("the copy of a batch that is dropped does not land in its memory's next tensor") {
  const gw::MemoryDataset data = counting(8);
  const OwnStream own;
  {
    gw::Loader loader(data, {.device = gpu});
    loader.next_chunk();
    loader.next_share();
  }
  const Tensor next = Tensor::full({256}, -1);
  gw::synchronize();
  cudaDeviceSynchronize();
  CHECK(gw::mean(next).item() == -1);
}

}  // namespace
