#include <fmt/core.h>

#include <memory>
#include <vector>

#include <gradwire/parameter_server.hpp>
#include <gradwire/trainer.hpp>

#include "benchmarks/pushpull.hpp"
#include "benchmarks/timing.hpp"
#include "benchmarks/workspace.hpp"

namespace gradwire::bench {
namespace {

struct Series {
  PushpullResult result;
  std::vector<double> times;
};

/// The weights go back and forth between once and twice the sum of the workers' gradients. So each result
/// differs from the one before, and shows whether every update was applied exactly once.
class DenseMeter {
 public:
  DenseMeter(Communicator& world, const PushpullOptions& options)
      : world_(world),
        options_(options),
        device_(choose_device(world, options.device).device),
        gradients_(make_workspace(world, options, device_)),
        weights_(make_workspace(world, options, device_)) {}

  [[nodiscard]] Device device() const { return device_; }

  std::vector<PushpullResult> measure(std::size_t count) {
    const std::size_t bytes = count * sizeof(float);
    const Recipe recipe{DType::float32, ReduceOp::sum, world_.size(), count};
    const Pattern once = Pattern::reduction(recipe);
    const Pattern twice = Pattern::reduction(recipe, 2);
    gradients_->load(Pattern::input(recipe, world_.rank()), bytes);
    gradients_->refill(0, bytes);
    const Buffer gradients{gradients_->data(), count, DType::float32, device_};
    const Buffer weights{weights_->data(), count, DType::float32, device_};

    // The servers free a size's table when its client goes.
    ParameterClient client(world_);
    std::vector<float> zeros(count);
    DenseTable table = client.dense("pushpull", std::span(zeros), SGD{.lr = 1});
    const UpdateOptions adding{.scale = -1};
    table.push(gradients, adding).wait();

    Series push{{"push", bytes}};
    Series pull{{"pull", bytes}};
    Series push_pull{{"push_pull", bytes}};
    for (int i = -options_.warmup_iterations; i < timed_calls(options_, bytes); ++i) {
      const auto time = [&](Series& series, const auto& start) {
        world_.barrier();
        const std::uint64_t staged_before = client.traffic().staged_bytes;
        const double seconds = seconds_for([&] { start().wait(); });
        series.result.staged_bytes = client.traffic().staged_bytes - staged_before;
        if (i >= 0) series.times.push_back(seconds);
        world_.barrier();
      };
      time(push, [&] { return table.push(gradients, adding); });
      time(pull, [&] { return table.pull(weights); });
      if (options_.check) pull.result.wrong += twice.count_wrong(weights_->result(bytes));
      time(push_pull, [&] { return table.push_pull(gradients, weights); });
      if (!options_.check) continue;
      if (world_.size() > 1) table.pull(weights).wait();  // the others' updates may have come later
      push_pull.result.wrong += once.count_wrong(weights_->result(bytes));
    }

    std::vector<PushpullResult> results;
    for (Series* series : {&push, &pull, &push_pull}) {
      series->result.seconds = median(series->times);
      results.push_back(series->result);
    }
    return results;
  }

 private:
  Communicator& world_;
  const PushpullOptions& options_;
  Device device_;
  std::unique_ptr<Workspace> gradients_;
  std::unique_ptr<Workspace> weights_;
};

}  // namespace

void measure_dense(Communicator& world, const PushpullOptions& options, PushpullReport& report) {
  DenseMeter meter(world, options);
  report.head("median of each size's requests", meter.device(), "bandwidth", "(GB/s)");
  for (const std::size_t size : list_sizes(options)) {
    for (const PushpullResult& result : meter.measure(size / sizeof(float))) {
      const double rate = static_cast<double>(result.bytes) / result.seconds / 1e9;
      report.add(result, meter.device(), rate, fmt::format(R"("gigabytes_per_s": {:.6g})", rate));
    }
  }
}

}  // namespace gradwire::bench
