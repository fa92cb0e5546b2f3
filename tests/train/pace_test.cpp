// A rank that sleeps for each of its samples. The jobs run until the Trainer has reacted, however long that
// takes.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "support/catch.hpp"
#include "train/jobs.hpp"

namespace {

using namespace std::chrono_literals;
using Duration = std::chrono::steady_clock::duration;
using Indices = std::vector<std::int64_t>;

constexpr std::int64_t batch = 24;

void sleep_for_samples(std::int64_t count, Duration each) { std::this_thread::sleep_for(count * each); }

/// `count` of the fixtures' samples from `first`, with their numbers.
class Numbered final : public gw::Dataset {
 public:
  Numbered(std::int64_t first, std::int64_t count, Duration delay)
      : first_(first),
        delay_(delay),
        samples_(samples(first + count).to(gw::Device::cpu()).slice(first, first + count)) {}

  [[nodiscard]] std::int64_t size() const override { return samples_.size(); }
  [[nodiscard]] gw::Batch get(std::span<const std::int64_t> indices) const override {
    sleep_for_samples(std::ssize(indices), delay_);
    Indices numbers(indices.begin(), indices.end());
    for (std::int64_t& number : numbers) number += first_;
    const gw::Batch found = samples_.get(indices);
    return {{"x", found["x"]},
            {"y", found["y"]},
            {"number", gw::Tensor::copy_of(std::span<const std::int64_t>{numbers}, {found.size()})}};
  }

 private:
  std::int64_t first_;
  Duration delay_;
  gw::MemoryDataset samples_;
};

/// Five chunks, each of which ends with a short batch.
class NumberedStream final : public gw::DataStream {
 public:
  explicit NumberedStream(Duration delay) : delay_(delay) {}

  [[nodiscard]] std::unique_ptr<Reader> open(const Pass&) const override {
    return std::make_unique<Chunks>(delay_);
  }

 private:
  struct Chunks final : Reader {
    explicit Chunks(Duration delay) : delay(delay) {}

    std::unique_ptr<gw::Dataset> next() override {
      constexpr std::int64_t size = 7 * batch + 11;
      return given < 5 ? std::make_unique<Numbered>(size * given++, size, delay) : nullptr;
    }

    Duration delay;
    std::int64_t given = 0;
  };

  Duration delay_;
};

struct Worker {
  /// The samples of each step.
  std::vector<Indices> shares;
  std::vector<float> weights;
};

struct Scenario {
  /// Otherwise the loss is, and the data is a Dataset.
  bool stream_is_slow = false;
  gw::TrainerOptions options;
  std::int64_t steps = 2000;
  /// Called after each step on the slow rank.
  std::function<bool(const Worker&)> is_over;
};

/// `delay` is for each sample.
Worker train(gw::Communicator& world, const Scenario& scenario, Duration delay = {}) {
  Worker worker;
  Classifier model(0.2F);
  const auto loss = [&](const gw::Batch& share) {
    if (!scenario.stream_is_slow) sleep_for_samples(share.size(), delay);
    worker.shares.push_back(share["number"].to_vector<std::int64_t>());
    return loss_of(model)(share);
  };
  gw::Trainer trainer(world, model, loss, gw::SGD{.lr = 0.01}, scenario.options);
  const gw::FitOptions options{
      .batch = batch, .steps = scenario.steps, .on_step = [&](const gw::StepResult&) {
        if (delay > 0s && scenario.is_over(worker)) trainer.request_stop();
      }};
  scenario.stream_is_slow ? trainer.fit(NumberedStream(delay), options)
                          : trainer.fit(Numbered(0, 30 * batch + 5, {}), options);
  worker.weights = weights_of(model);
  return worker;
}

/// A worker is named for the ratio of its time to the others', so the delay grows where a step is slow.
Duration delay_that_stands_out() {
  constexpr int steps = 8;
  gw::Communicator world = alone();
  train(world, {.steps = 1});
  const auto start = std::chrono::steady_clock::now();
  train(world, {.steps = steps});
  return std::max<Duration>(5ms, 2 * (std::chrono::steady_clock::now() - start) / steps);
}

/// Of which rank 1 is slow.
std::vector<Worker> train_three(const Scenario& scenario) {
  const Duration delay = delay_that_stands_out();
  return results_of_ranks(
      3, [&](gw::Communicator& world) { return train(world, scenario, world.rank() == 1 ? delay : 0s); });
}

void check_against_one_worker(const std::vector<Worker>& workers, const Scenario& scenario) {
  gw::Communicator world = alone();
  const Worker one =
      train(world, {.stream_is_slow = scenario.stream_is_slow, .steps = std::ssize(workers[0].shares)});
  std::vector<Indices> batches(one.shares.size());
  for (const Worker& worker : workers) {
    REQUIRE(worker.shares.size() == batches.size());
    for (std::size_t step = 0; step < batches.size(); ++step)
      std::ranges::copy(worker.shares[step], std::back_inserter(batches[step]));
    CHECK(distance(worker.weights, one.weights) < 1e-4);
  }
  CHECK(batches == one.shares);
}

/// Lets any thread count the warnings that name rank 1.
class Warnings {
 public:
  Warnings() {
    gw::set_log_sink([this](gw::LogLevel level, std::string_view message) {
      if (level != gw::LogLevel::warning || !message.starts_with("rank 1 (")) return;
      text_ = message;
      ++count_;
    });
  }
  ~Warnings() { gw::set_log_sink({}); }
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;

  [[nodiscard]] int count() const { return count_; }
  /// Once the job has ended.
  [[nodiscard]] bool mention(std::string_view words) const { return text_.find(words) != std::string::npos; }

 private:
  std::atomic<int> count_ = 0;
  std::string text_;
};

TEST_CASE("field case 26: a slow worker is named, with the option that helps") {
  const Warnings warnings;
  const std::vector<Worker> workers =
      train_three({.is_over = [&](const Worker&) { return warnings.count() > 0; }});
  CHECK(warnings.count() == 1);
  CHECK(warnings.mention(", pid "));
  CHECK(warnings.mention("times as long as the others"));
  CHECK(warnings.mention("With --balance"));
  CHECK(std::ranges::all_of(workers[1].shares,
                            [](const Indices& share) { return share.size() == 8 || share.size() == 2; }));
}

TEST_CASE("field case 26: a slow worker gets a smaller share, and the model is that of one worker") {
  const Warnings warnings;
  const auto has_had_less_for_long = [](const Worker& worker) {
    const auto is_small = [](const Indices& share) { return share.size() < 8; };
    constexpr std::ptrdiff_t steps = 45;  // beyond the end of an epoch
    return std::ssize(worker.shares) > steps &&
           std::all_of(worker.shares.end() - steps, worker.shares.end(), is_small);
  };
  const Scenario scenario{.stream_is_slow = GENERATE(false, true),
                          .options = {.balance = true},
                          .is_over = has_had_less_for_long};
  const std::vector<Worker> workers = train_three(scenario);
  CHECK(has_had_less_for_long(workers[1]));
  CHECK(warnings.count() == 1);
  CHECK(warnings.mention("follows its speed"));
  check_against_one_worker(workers, scenario);
}

TEST_CASE("balance is refused with staleness") {
  gw::Communicator world = alone();
  Classifier model;
  const std::string outcome = outcome_of([&] {
    const gw::Trainer trainer(world, model, loss_of(model), gw::SGD{},
                              {.strategy = gw::Strategy::ps, .staleness = 1, .balance = true});
  });
  CHECK(outcome.find("balance cannot go with staleness") != std::string::npos);
}

}  // namespace
