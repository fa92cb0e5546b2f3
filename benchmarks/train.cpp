#include "benchmarks/train.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <random>
#include <vector>

#include <gradwire/gradwire.hpp>

#include "base/fail.hpp"
#include "benchmarks/timing.hpp"
#include "cli/compress_flag.hpp"

namespace gradwire::bench {
namespace {

constexpr std::int64_t rank_batch = 64;
constexpr int distinct_batches = 16;
constexpr int warmup_steps = 5;
constexpr std::int64_t least_steps = 10;

std::vector<Batch> random_batches(int rank, Device device) {
  set_seed(rank);
  std::mt19937 random(rank);
  std::vector<Batch> batches;
  for (int i = 0; i < distinct_batches; ++i) {
    const Tensor labels = Tensor::empty({rank_batch}, DType::int64);
    for (std::int64_t& label : labels.values<std::int64_t>())
      label = static_cast<std::int64_t>(random() % 10);
    batches.push_back(Batch{{"x", Tensor::normal({rank_batch, 1, 28, 28})}, {"y", labels}}.to(device));
  }
  return batches;
}

// Not getrusage, whose peak survives exec and so may be the launcher's.
double peak_rss_mib() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (double kib = 0; word == "VmHWM:" && status >> kib) return kib / 1024;
  }
  fail<IoError>("/proc/self/status does not give VmHWM");
}

}  // namespace

void run_train(const TrainOptions& options) {
  const std::unique_ptr<Module> model = make_model(options.model);
  Communicator world = Communicator::connect();
  if (world.role() == Role::server) {
    serve(world);
    return;
  }
  const Device device = choose_device(world, options.device).device;
  const std::vector<Batch> batches = random_batches(world.rank(), device);
  const DeviceScope on_device(device);
  const auto loss = [&](const Batch& batch) { return cross_entropy((*model)(batch["x"]), batch["y"]); };
  Trainer trainer{world,
                  *model,
                  loss,
                  AdamW{.lr = 1e-4},
                  {.threads = options.threads,
                   .device = device,
                   .tf32 = options.tf32,
                   .strategy = options.strategy == "ps" ? Strategy::ps : Strategy::allreduce,
                   .compression = options.compression}};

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
  if (world.rank() != 0) return;

  const std::int64_t batch = rank_batch * world.size();
  const double samples_per_s = static_cast<double>(batch) / step_seconds;
  if (options.json) {
    fmt::print(
        R"({{"model": "{}", "ranks": {}, "threads": {}, "batch": {}, "precision": "{}", "transport": "{}", )"
        R"("device": "{}", "compress": "{}", "sent_bytes_per_step": {}, )"
        R"("steps": {}, "step_ms": {:.3f}, "samples_per_s": {:.1f}, "peak_rss_mib": {:.1f}}})"
        "\n",
        options.model, world.size(), trainer.threads(), batch,
        options.tf32 && !device.is_cpu() ? "tf32" : "fp32", trainer.transport(),
        device.is_cpu() ? "cpu" : "cuda",
        cli::compression_names.at(static_cast<std::size_t>(options.compression)), step_bytes, steps,
        step_seconds * 1e3, samples_per_s, peak_rss_mib());
  } else {
    fmt::print(
        "{}: {:.0f} samples/s, {:.2f} ms a step of {}, peak {:.0f} MiB (ranks {}, threads {}, device {}, "
        "transport "
        "{})\n",
        options.model, samples_per_s, step_seconds * 1e3, batch, peak_rss_mib(), world.size(),
        trainer.threads(), to_string(device), trainer.transport());
  }
}

}  // namespace gradwire::bench
