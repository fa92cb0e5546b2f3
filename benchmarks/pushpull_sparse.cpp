#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include <gradwire/parameter_server.hpp>

#include "base/fail.hpp"
#include "base/memory_room.hpp"
#include "base/random.hpp"
#include "benchmarks/pushpull.hpp"
#include "benchmarks/timing.hpp"

namespace gradwire::bench {
namespace {

/// An optimizer at a rate of 1, and how far it has moved a weight after one and two gradients of 1.
struct Rule {
  SparseOptimizer optimizer;
  std::int64_t arrays;
  double first;
  double second;
};

Rule rule_named(const std::string& name) {
  const double root = std::sqrt(2.0);
  if (name == "sgd") return {SGD{.lr = 1}, 1, 1, 2};
  if (name == "adagrad") return {Adagrad{.lr = 1}, 2, 1, 1 + 1 / root};
  // These betas cost the same as any, and make a step independent of its number.
  if (name == "adam") return {Adam{.lr = 1, .beta1 = 0, .beta2 = 0}, 3, 1, 2};
  return {FTRL{.lr = 1}, 3, 0.5, 0.5 + 1 / (1 + root)};
}

/// Each worker has keys of its own. A key's gradients are always the same, 1 or -1 by its bits.
class SparseMeter {
 public:
  SparseMeter(Communicator& world, const PushpullOptions& options, const Rule& rule)
      : world_(world),
        options_(options),
        own_rows_(options.rows / world.size()),
        client_(world),
        table_(client_.sparse("pushpull",
                              {.width = options.width, .optimizer = rule.optimizer, .initial_range = 0})) {
    if (own_rows_ == 0) fail("--rows {} leaves a worker without one", options.rows);
    const std::size_t keys = std::min(options.keys * options.window, own_rows_);
    require_host_memory(keys * (sizeof(std::uint64_t) + options.width * sizeof(float)),
                        "--keys times --window rows");
    keys_.resize(keys);
    if (options.memory == "registered") {
      registered_ = world.allocate(keys * options.width * sizeof(float));
      values_ = registered_.as<float>();
    } else {
      ordinary_.resize(keys * options.width);
      values_ = ordinary_;
    }
  }

  [[nodiscard]] std::int64_t own_rows() const { return own_rows_; }
  [[nodiscard]] SparseCounts counts() const { return table_.counts(); }

  /// What a pass over this worker's first `count` keys took.
  struct Pass {
    std::int64_t count = 0;
    double seconds = 0;
    std::uint64_t staged_bytes = 0;
    std::int64_t wrong = 0;
  };

  /// A stride of 1 is the order of filling, in which rows lie in memory.
  Pass push(std::int64_t count, std::uint64_t stride) {
    return pass(count, stride, [&](std::size_t keys, Pass& total) {
      for_each_value(keys, [](float& value, float gradient) { value = gradient; });
      request(keys, total, [&](SparseTable::Keys some, Buffer values) { return table_.push(some, values); });
    });
  }

  /// Every weight should have moved by `distance`.
  Pass pull(std::int64_t count, std::uint64_t stride, double distance) {
    return pass(count, stride, [&](std::size_t keys, Pass& total) {
      std::ranges::fill(values_, 0.0F);
      request(keys, total, [&](SparseTable::Keys some, Buffer values) { return table_.pull(some, values); });
      if (!options_.check) return;
      for_each_value(keys, [&](float value, float gradient) {
        total.wrong += std::abs(value + gradient * distance) < 1e-5 ? 0 : 1;
      });
    });
  }

 private:
  Pass pass(std::int64_t count, std::uint64_t stride,
            const std::function<void(std::size_t keys, Pass&)>& burst) {
    Pass total{count};
    const auto rows = static_cast<std::uint64_t>(own_rows_);
    for (std::int64_t first = 0; first < count; first += std::ssize(keys_)) {
      const std::size_t keys = std::min(std::ssize(keys_), count - first);
      for (std::size_t i = 0; i < keys; ++i) {
        keys_[i] = random_word(0, world_.rank() * rows + (first + i) * (stride % rows) % rows);
      }
      burst(keys, total);
    }
    return total;
  }

  void for_each_value(std::size_t keys, const auto& visit) {
    float* value = values_.data();
    for (const std::uint64_t key : std::span(keys_).first(keys)) {
      for (std::int64_t column = 0; column < options_.width; ++column) {
        visit(*value++, static_cast<float>(2 * static_cast<int>((key >> (column % 61)) & 1U) - 1));
      }
    }
  }

  /// The clock runs only here, from when all workers start a window of requests until all have ended.
  void request(std::size_t keys, Pass& total, const std::function<Work(SparseTable::Keys, Buffer)>& start) {
    std::vector<Work> works;
    const std::uint64_t staged_before = client_.traffic().staged_bytes;
    world_.barrier();
    total.seconds += seconds_for([&] {
      for (std::size_t first = 0; first < keys; first += options_.keys) {
        const std::size_t count = std::min<std::size_t>(options_.keys, keys - first);
        works.push_back(start(std::span(keys_).subspan(first, count),
                              values_.subspan(first * options_.width, count * options_.width)));
      }
      for (Work& work : works) work.wait();
      world_.barrier();
    });
    total.staged_bytes += client_.traffic().staged_bytes - staged_before;
  }

  Communicator& world_;
  const PushpullOptions& options_;
  std::int64_t own_rows_;
  ParameterClient client_;
  SparseTable table_;
  std::vector<std::uint64_t> keys_;
  RegisteredMemory registered_;
  std::vector<float> ordinary_;
  std::span<float> values_;
};

}  // namespace

void measure_sparse(Communicator& world, const PushpullOptions& options, PushpullReport& report) {
  // A prime above any number of rows, so that it visits no key twice.
  constexpr std::uint64_t scattered = 7'046'029'261;
  constexpr std::int64_t usual_sample = 10'000'000;
  const Rule rule = rule_named(options.optimizer);
  SparseMeter meter(world, options, rule);
  const std::int64_t rows = meter.own_rows() * world.size();
  const std::int64_t sample =
      std::min(meter.own_rows(), options.iterations > 0 ? options.iterations * options.keys : usual_sample);
  report.head(fmt::format("{} rows of {} floats with {}, {} keys a request", rows, options.width,
                          options.optimizer, options.keys),
              {}, "keys", "(10^6/s)");

  SparseMeter::Pass fill = meter.push(meter.own_rows(), 1);
  const SparseCounts counts = meter.counts();
  if (options.check && world.rank() == 0)
    fill.wrong = std::abs(static_cast<std::int64_t>(counts.rows) - rows);
  const SparseMeter::Pass pull = meter.pull(sample, scattered, rule.first);
  SparseMeter::Pass push = meter.push(sample, scattered);
  if (options.check) push.wrong = meter.pull(sample, scattered, rule.second).wrong;

  const std::uint64_t payload = rows * (sizeof(std::uint64_t) + rule.arrays * options.width * sizeof(float));
  const auto add = [&](std::string_view operation, const SparseMeter::Pass& pass) {
    const std::int64_t keys = std::min(options.keys, pass.count);
    const double requests = static_cast<double>(pass.count) / static_cast<double>(keys);
    const double rate = static_cast<double>(pass.count * world.size()) / pass.seconds;
    report.add({operation, keys * options.width * sizeof(float), pass.seconds / requests,
                static_cast<std::uint64_t>(static_cast<double>(pass.staged_bytes) / requests), pass.wrong},
               {}, rate / 1e6,
               fmt::format(R"("keys_per_s": {:.6g}, "keys": {}, "rows": {}, "width": {}, "optimizer": "{}", )"
                           R"("table_bytes": {}, "payload_bytes": {})",
                           rate, keys, rows, options.width, options.optimizer, counts.bytes, payload));
  };
  add("fill", fill);
  add("pull", pull);
  add("push", push);
  report.comment(fmt::format("The table takes {} bytes, {:.3f} times its keys, rows and optimizer state",
                             counts.bytes, static_cast<double>(counts.bytes) / static_cast<double>(payload)));
}

}  // namespace gradwire::bench
