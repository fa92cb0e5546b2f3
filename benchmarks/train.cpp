#include "benchmarks/train.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include <gradwire/gradwire.hpp>

#include "base/fail.hpp"
#include "benchmarks/peak_memory.hpp"
#include "benchmarks/timing.hpp"
#include "cli/words.hpp"

namespace gradwire::bench {
namespace {

constexpr int distinct_batches = 16;
constexpr int warmup_steps = 5;
constexpr std::int64_t least_steps = 10;

Tensor random_integers(const Shape& shape, float limit) {
  return cast(Tensor::uniform(shape, 0, limit), DType::int64);
}

/// As peers/torch_train.py defines it.
struct Yardstick {
  std::unique_ptr<Module> model;
  Optimizer optimizer;
  /// One rank's.
  std::function<Batch()> random_batch;
};

Yardstick yardstick_of(const TrainOptions& options) {
  const AdamW adamw{.lr = 1e-4};
  if (options.model.starts_with("gpt")) {
    constexpr GptOptions gpt2{.vocabulary = 50'257, .length = 1024, .width = 768, .heads = 12, .layers = 12};
    GptOptions size = options.model == "gpt2" ? gpt2 : GptOptions{};
    size.recompute = options.recompute;
    const auto tokens = [size] {
      return random_integers({8, size.length}, static_cast<float>(size.vocabulary));
    };
    return {make_gpt(size), adamw, [tokens] { return Batch{{"x", tokens()}, {"y", tokens()}}; }};
  }
  const auto pictures = [](const Shape& shape) {
    return [shape] { return Batch{{"x", Tensor::normal(shape)}, {"y", random_integers({shape[0]}, 10)}}; };
  };
  if (options.model.starts_with("resnet")) {
    const std::int64_t side = options.model == "resnet50" ? 224 : 64;
    return {make_model(options.model, {.input = {3, side, side}, .recompute = options.recompute}),
            SGD{.lr = 1e-3, .momentum = 0.9}, pictures({32, 3, side, side})};
  }
  if (options.recompute) fail("--recompute is for the ResNets and GPTs");
  return {make_model(options.model), adamw, pictures({64, 1, 28, 28})};
}

/// What the products really take.
std::string_view precision_of(const TrainOptions& options, Device device) {
  if (options.precision == Precision::bf16 && has_bf16(device)) return "bf16";
  return options.tf32 && !device.is_cpu() ? "tf32" : "fp32";
}

/// The rate of a product so large that nothing but arithmetic counts.
double product_gflops(const TrainerOptions& options) {
  constexpr std::int64_t side = 1024;
  set_threads(options.threads);
  set_tf32(options.tf32.value_or(false));
  set_precision(options.precision);
  const Tensor a = Tensor::uniform({side, side});
  std::vector<double> times(15);
  for (double& time : times) {
    time = seconds_for([&] {
      matmul(a, a);
      synchronize();
    });
  }
  return 2e-9 * side * side * side / median(times);
}

}  // namespace

void run_train(const TrainOptions& options) {
  const Yardstick yardstick = yardstick_of(options);
  Communicator world = Communicator::connect({.elastic = options.elastic});
  if (world.role() == Role::evaluator) return;
  if (world.role() == Role::server) {
    serve(world);
    return;
  }
  const bool needs_cpu = options.reproducible && options.device == "auto";
  const Device device = choose_device(world, needs_cpu ? "cpu" : options.device).device;
  set_seed(world.rank());
  std::vector<Batch> batches(distinct_batches);
  for (Batch& batch : batches) batch = yardstick.random_batch().to(device);
  const DeviceScope on_device(device);
  const auto loss = [&](const Batch& batch) {
    const Tensor logits = (*yardstick.model)(batch["x"]);
    return cross_entropy(reshape(logits, {-1, logits.shape()[-1]}), flatten(batch["y"], 0));
  };
  TrainerOptions settings{.threads = options.threads,
                          .device = device,
                          .precision = options.precision,
                          .tf32 = options.tf32,
                          .strategy = options.strategy,
                          .compression = options.compression,
                          .elastic = options.elastic,
                          .reproducible = options.reproducible};
  // A quarter of two ranks' batch, as `gradwire train` would take.
  if (options.reproducible) settings.micro_batch = batches.front().size() / 2;
  Trainer trainer{world, *yardstick.model, loss, yardstick.optimizer, settings};

  const auto time_steps = [&](std::int64_t count) {
    std::vector<double> times;
    times.reserve(count);
    for (std::int64_t i = 0; i < count; ++i) {
      times.push_back(seconds_for([&] {
        if (trainer.step(batches[i % distinct_batches]).skipped) fail<Error>("a gradient was not finite");
        synchronize();  // as the peer does, so that the update counts
      }));
    }
    return times;
  };
  std::int64_t steps =
      std::max(least_steps, static_cast<std::int64_t>(options.seconds / time_steps(warmup_steps).back()));
  world.broadcast(std::span(&steps, 1));
  const std::uint64_t sent_before = trainer.traffic().sent_bytes;
  const double step_seconds = median(time_steps(steps));
  const std::uint64_t step_bytes =
      (trainer.traffic().sent_bytes - sent_before) / static_cast<std::uint64_t>(steps);
  if (world.era() > 0) fail<Error>("the job's workers have changed, so its times mean nothing");
  const double peak_mib = peak_rss_mib();
  settings.threads = trainer.threads();
  const std::string gflops = options.ceiling ? fmt::format("{:.1f}", product_gflops(settings)) : "null";
  if (world.rank() != 0) return;

  const std::int64_t batch = batches.front().size() * world.size();
  const double samples_per_s = static_cast<double>(batch) / step_seconds;
  if (options.json) {
    fmt::print(
        R"({{"model": "{}", "ranks": {}, "threads": {}, "batch": {}, "precision": "{}", "transport": "{}", )"
        R"("device": "{}", "compress": "{}", "reproducible": {}, "elastic": {}, "sent_bytes_per_step": {}, )"
        R"("steps": {}, "step_ms": {:.3f}, "samples_per_s": {:.1f}, "peak_rss_mib": {:.1f}, "product_gflops": {}}})"
        "\n",
        options.model, world.size(), trainer.threads(), batch, precision_of(options, device),
        trainer.transport(), device.is_cpu() ? "cpu" : "cuda", cli::word_for(options.compression),
        options.reproducible, options.elastic, step_bytes, steps, step_seconds * 1e3, samples_per_s, peak_mib,
        gflops);
  } else {
    fmt::print(
        "{}: {:.0f} samples/s, {:.2f} ms a step of {}, peak {:.0f} MiB (ranks {}, threads {}, device {}, "
        "transport {})\n",
        options.model, samples_per_s, step_seconds * 1e3, batch, peak_mib, world.size(), trainer.threads(),
        to_string(device), trainer.transport());
    if (options.ceiling) fmt::print("a large product: {} GFLOP/s a rank\n", gflops);
  }
}

}  // namespace gradwire::bench
