// Workers come and go, and the model is the one that a single worker trains. scripts/chaos does the same to
// real processes.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <atomic>
#include <latch>
#include <random>
#include <set>
#include <sstream>

#include "collective/backstage.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"
#include "train/elastic_job.hpp"
#include "train/jobs.hpp"
#include "train/normed.hpp"
#include "train/run_files.hpp"

namespace {

using namespace std::chrono_literals;
using Strings = std::vector<std::string>;

constexpr double rounding = 2e-5;
constexpr std::int64_t epochs = 4;
constexpr std::int64_t last_step = 4 * epochs;
constexpr gw::Schedule schedule{
    .warmup_steps = 2, .decay = gw::Schedule::Decay::cosine, .total_steps = last_step};

/// What one worker does besides training, and what came of it.
struct Worker {
  std::function<void(gw::Communicator&, gw::Trainer&, gw::Module&, std::int64_t step)> after_step;
  std::function<void(gw::Communicator&, std::int64_t epoch)> after_epoch;
  std::function<void(gw::Communicator&, std::int64_t steps)> in_loss;

  std::vector<float> weights;
  gw::FitResult result;
  std::set<std::int64_t> reported_steps;
  std::set<std::int64_t> reported_epochs;
  int final_size = 0;
};

/// With everything switched on that has state.
void fit(gw::Communicator& world, gw::TrainerOptions options, Worker& worker, std::int64_t size = 24) {
  Classifier model(0.2F);
  options.schedule = schedule;
  options.clip_norm = 1;
  std::optional<gw::Trainer> trainer;
  const auto loss = [&, plain = loss_of(model)](const gw::Batch& batch) {
    if (worker.in_loss) worker.in_loss(world, trainer->steps());
    return plain(batch);
  };
  trainer.emplace(world, model, loss, gw::AdamW{.lr = 0.05}, options);
  const auto on_step = [&](const gw::StepResult& step) {
    if (worker.after_step) worker.after_step(world, *trainer, model, step.step);
    worker.reported_steps.insert(step.step);
  };
  const auto on_epoch = [&](const gw::EpochResult& epoch) {
    if (worker.after_epoch) worker.after_epoch(world, epoch.epoch);
    worker.reported_epochs.insert(epoch.epoch);
  };
  worker.result = trainer->fit({.train = std::make_shared<gw::MemoryDataset>(samples(size)),
                                .test = std::make_shared<gw::MemoryDataset>(samples(5))},
                               {.epochs = epochs, .batch = 7, .on_step = on_step, .on_epoch = on_epoch});
  worker.weights = weights_of(model);
  worker.final_size = world.size();
}

Worker undisturbed(const std::filesystem::path& out = {}, Worker worker = {}) {
  gw::Communicator world = alone();
  fit(world, {.out = out}, worker);
  return worker;
}

/// Each row's step, epoch and samples.
Strings outline_of_metrics(const std::filesystem::path& out) {
  Strings outline;
  std::istringstream rows(metrics_of(out));
  for (std::string line; std::getline(rows, line);) {
    const auto row = nlohmann::json::parse(line);
    outline.push_back(nlohmann::json{row["step"], row.value("epoch", 0), row.value("samples", 0)}.dump());
  }
  return outline;
}

std::vector<float> saved_weights(const std::filesystem::path& out) {
  Classifier model;
  gw::load_weights(model, out / "model.safetensors");
  return weights_of(model);
}

/// An `after_step` that has a newcomer come.
void summon_at_step_5(gw::Communicator& world, gw::Trainer& /*trainer*/, gw::Module& /*model*/,
                      std::int64_t step) {
  if (step == 5 && world.rank() == 0) ElasticJob::summon(world);
}

TEST_CASE("a job that loses a worker trains the same model, and logs each step once") {
  const int victim = GENERATE(0, 2);
  const std::string moment =
      GENERATE("the loss", "the last step", "on_step", "on_epoch", "the last on_epoch");
  const auto strategy = GENERATE(gw::Strategy::allreduce, gw::Strategy::sharded);
  CAPTURE(victim, moment, strategy);
  const Scratch scratch;
  const Worker expected = undisturbed(scratch / "alone");

  std::vector<Worker> workers(3);
  workers[victim].in_loss = [&](gw::Communicator& world, std::int64_t steps) {
    if ((moment == "the loss" && steps == 6) || (moment == "the last step" && steps == last_step - 1))
      die(world);
  };
  workers[victim].after_step = [&](gw::Communicator& world, auto&, auto&, std::int64_t step) {
    if (moment == "on_step" && step == 8) die(world);
  };
  workers[victim].after_epoch = [&](gw::Communicator& world, std::int64_t epoch) {
    if ((moment == "on_epoch" && epoch == 2) || (moment == "the last on_epoch" && epoch == epochs))
      die(world);
  };
  const CapturedLog log;
  const Strings outcomes =
      ElasticJob(3, [&](gw::Communicator& world, int worker) {
        fit(world, {.out = scratch / "run", .strategy = strategy, .elastic = true}, workers[worker]);
      }).finish();

  for (int worker = 0; worker < 3; ++worker) {
    if (worker == victim) continue;
    REQUIRE(outcomes[worker] == "no error");
    CHECK(workers[worker].final_size == 2);
    CHECK(workers[worker].weights == saved_weights(scratch / "run"));
    CHECK(distance(workers[worker].weights, expected.weights) < rounding);
    CHECK(workers[worker].reported_steps == expected.reported_steps);
    CHECK(workers[worker].reported_epochs == expected.reported_epochs);
    CHECK(std::abs(workers[worker].result.loss - expected.result.loss) < rounding);
    CHECK(workers[worker].result.test->samples == 5);
  }
  CHECK(outline_of_metrics(scratch / "run") == outline_of_metrics(scratch / "alone"));
  CHECK(usage_rows_of(scratch / "run") == 2 + 1);
  CHECK_THAT(log.text(), has_text("it was killed") && has_text("with 2 workers"));
}

TEST_CASE("a loss while the usage is gathered or written leaves one set of rows, and the verdict") {
  const int victim = GENERATE(0, 2);
  const int delay = GENERATE(0, 100, 300, 1000, 3000);
  CAPTURE(victim, delay);
  const Scratch scratch;
  std::vector<Worker> workers(3);
  std::jthread killer;
  workers[victim].after_epoch = [&](gw::Communicator& world, std::int64_t epoch) {
    if (epoch < epochs || killer.joinable()) return;
    killer = std::jthread([doomed = gw::Backstage::alias(world), delay]() mutable {
      std::this_thread::sleep_for(delay * 1us);
      doomed.abort("it was killed");
    });
  };
  const CapturedLog log;
  ElasticJob(3, [&](gw::Communicator& world, int worker) {
    outcome_of([&] { fit(world, {.out = scratch / "run", .elastic = true}, workers[worker]); });
    if (worker == victim) killer.join();
  }).finish();

  // One survivor may have returned and left, after which the other tells its usage anew.
  const gw::Usage& one = workers[1].result.usage;
  const gw::Usage& other = workers[2 - victim].result.usage;
  CHECK_THAT(one.verdict, !has_text("too few steps"));
  CHECK_THAT(other.verdict, !has_text("too few steps"));
  CHECK(usage_rows_of(scratch / "run") == std::min(std::ssize(one.workers), std::ssize(other.workers)) + 1);
  CHECK(logs_each_step_once(scratch / "run", last_step));
}

TEST_CASE("waiting for a worker that was lost in the last steps is not blamed on the exchange") {
  std::vector<Worker> workers(2);
  workers[1].in_loss = [](gw::Communicator& world, std::int64_t steps) {
    std::this_thread::sleep_for(10ms);
    if (steps == last_step - 2) die(world);
  };
  const CapturedLog log;
  ElasticJob job(
      2, [&](gw::Communicator& world, int worker) { fit(world, {.elastic = true}, workers[worker]); });
  REQUIRE(job.finish().at(0) == "no error");
  const gw::Usage& usage = workers[0].result.usage;
  CAPTURE(usage.verdict);
  // On a loaded machine the survivor's own work may dwarf the other's sleep.
  CHECK((usage.bottleneck == gw::Bottleneck::unknown || usage.bottleneck == gw::Bottleneck::compute));
}

TEST_CASE("a periodic checkpoint that a loss has cut short is made up after the next step") {
  const int victim = GENERATE(0, 1);
  // The survivor hears of the first in its save, and of the second after it.
  const std::int64_t fatal_step = GENERATE(5, 6);
  CAPTURE(victim, fatal_step);
  const Scratch scratch;
  std::vector<Worker> workers(2);
  std::latch reported(2);
  for (int worker = 0; worker < 2; ++worker) {
    workers[worker].after_step = [&, worker](gw::Communicator& world, auto&, auto&, std::int64_t step) {
      if (step != fatal_step || reported.try_wait()) return;
      // The save before is written in the background, and would be lost with rank 0.
      const auto is_saved = [&] { return std::ranges::count(saved_steps(scratch / "run"), step - 1) > 0; };
      if (!comes_true(is_saved)) throw gw::Error("the step before was not saved");
      reported.arrive_and_wait();
      if (worker == victim) die(world);
    };
  }
  const CapturedLog log;
  ElasticJob job(2, [&](gw::Communicator& world, int worker) {
    gw::TrainerOptions options{.out = scratch / "run", .checkpoint_every = 5, .elastic = true};
    options.kept_checkpoints = 10;
    fit(world, options, workers[worker]);
  });
  REQUIRE(job.finish().at(1 - victim) == "no error");
  // Every fourth step ends an epoch.
  CHECK(saved_steps(scratch / "run") ==
        std::vector<std::int64_t>{4, fatal_step == 5 ? 6 : 5, 8, 10, 12, 15, 16});
}

TEST_CASE("an on_step whose own call is interrupted is made again") {
  std::vector<Worker> workers(2);
  int evaluations = 0;
  workers[0].after_step = [&](auto&, gw::Trainer& trainer, auto&, std::int64_t step) {
    if (step == 6) evaluations += trainer.evaluate(gw::MemoryDataset(samples(5))).samples == 5 ? 1 : 0;
  };
  workers[1].after_step = [](gw::Communicator& world, auto&, auto&, std::int64_t step) {
    if (step == 6) die(world);
  };
  const CapturedLog log;
  ElasticJob job(
      2, [&](gw::Communicator& world, int worker) { fit(world, {.elastic = true}, workers[worker]); });
  REQUIRE(job.finish().at(0) == "no error");
  CHECK(evaluations == 1);
}

TEST_CASE("a sharded run that goes back thaws what it had frozen since") {
  const Scratch scratch;
  const auto freeze = [](gw::Communicator&, gw::Trainer&, gw::Module& model, std::int64_t step) {
    if (step == 2) model.freeze("hidden.bias");
  };
  std::vector<Worker> workers(2, {.after_step = freeze});
  workers[1].in_loss = [](gw::Communicator& world, std::int64_t steps) {
    if (steps == 3) die(world);
  };
  const CapturedLog log;
  ElasticJob job(2, [&](gw::Communicator& world, int worker) {
    fit(world, {.out = scratch / "run", .strategy = gw::Strategy::sharded, .elastic = true}, workers[worker]);
  });
  REQUIRE(job.finish().at(0) == "no error");
  CHECK(distance(workers[0].weights, undisturbed({}, {.after_step = freeze}).weights) < rounding);
}

TEST_CASE("a sharded fit that goes back keeps what the program did before it") {
  const Scratch scratch;
  Classifier pretrained;
  gw::save_weights(pretrained, scratch / "pretrained");
  const auto tune = [&](gw::Communicator& world, const gw::TrainerOptions& options, bool dies) {
    Classifier model;
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{}, options);
    gw::load_weights(model, scratch / "pretrained");
    const auto on_step = [&](const gw::StepResult&) {
      if (dies) die(world);
    };
    trainer.fit(gw::MemoryDataset(samples(24)), {.batch = 6, .on_step = on_step});
    return weights_of(model);
  };
  const CapturedLog log;
  std::vector<float> weights;
  ElasticJob job(2, [&](gw::Communicator& world, int worker) {
    weights = tune(world, {.out = scratch / "run", .strategy = gw::Strategy::sharded, .elastic = true},
                   worker == 1);
  });
  REQUIRE(job.finish().at(0) == "no error");
  gw::Communicator world = alone();
  CHECK(distance(weights, tune(world, {}, false)) < rounding);
}

TEST_CASE("a newcomer gets the state, frozen parameters included, and outlives the founders") {
  const auto strategy = GENERATE(gw::Strategy::allreduce, gw::Strategy::sharded);
  const Scratch scratch;
  const auto freeze = [](gw::Communicator&, gw::Trainer&, gw::Module& model, std::int64_t step) {
    if (step == 2) model.freeze("hidden.bias");
  };
  const Worker expected = undisturbed(scratch / "alone", {.after_step = freeze});

  std::vector<Worker> workers(3);
  workers[0].after_step = workers[1].after_step = [&](auto& world, auto& trainer, auto& model, auto step) {
    freeze(world, trainer, model, step);
    summon_at_step_5(world, trainer, model, step);
    if (step == 10) die(world);
  };
  ElasticJob job(2, [&](gw::Communicator& world, int worker) {
    fit(world, {.out = scratch / "run", .strategy = strategy, .elastic = true}, workers[worker]);
  });
  REQUIRE(job.finish().at(2) == "no error");
  CHECK(*workers[2].reported_steps.begin() == 7);
  CHECK(workers[2].final_size == 1);
  CHECK(distance(workers[2].weights, expected.weights) < rounding);
  CHECK(workers[2].weights == saved_weights(scratch / "run"));
  CHECK(outline_of_metrics(scratch / "run") == outline_of_metrics(scratch / "alone"));
}

TEST_CASE("a newcomer that does not fit is turned away, and the job goes on") {
  const std::string difference = GENERATE("seed", "dataset", "call");
  std::vector<Worker> workers(3);
  workers[0].after_step = summon_at_step_5;
  const CapturedLog log;
  std::latch founders(2);
  ElasticJob job(2, [&](gw::Communicator& world, int worker) {
    const auto differs = [&](const char* what) { return worker == 2 && difference == what; };
    if (differs("call")) {
      Classifier model;
      gw::Trainer trainer(world, model, loss_of(model), gw::AdamW{.lr = 0.05},
                          {.schedule = schedule, .clip_norm = 1, .elastic = true});
      const std::string outcome = outcome_of([&] { trainer.step(samples(2)); });
      comes_true([&] { return founders.try_wait(); });  // its Trainer must not hold them up
      throw gw::Error(founders.try_wait() ? outcome : "the founders have not finished");
    }
    fit(world, {.seed = differs("seed") ? 1U : 0U, .elastic = true}, workers[worker],
        differs("dataset") ? 25 : 24);
    if (worker < 2) founders.count_down();
  });
  const Strings outcomes = job.finish();
  CHECK(outcomes[0] == "no error");
  CHECK(outcomes[1] == "no error");
  CHECK_THAT(outcomes[2], has_text("Mismatch") && has_text(difference == "call" ? "" : difference));
  CHECK(workers[1].final_size == 2);
  CHECK(distance(workers[1].weights, undisturbed().weights) < rounding);
  CHECK_THAT(log.text(), has_text("going on after step 6 with 2 workers"));
}

TEST_CASE("a newcomer that does not fit is turned away as often as it regroups with the job") {
  const CapturedLog log;
  Worker member{.after_step = summon_at_step_5};
  ElasticJob job(1, [&](gw::Communicator& world, int worker) {
    if (worker == 0) return fit(world, {.elastic = true}, member);
    // As a Trainer does to which a loss has come sooner than the news of its mismatch.
    world = world.grow();
    outcome_of([&] { world.barrier(); });
    world = world.shrink();
    world.barrier();
  });
  const Strings outcomes = job.finish();
  REQUIRE(outcomes.at(0) == "no error");
  CHECK_THAT(outcomes.at(1), has_text("Mismatch"));
  CHECK(member.final_size == 1);
  CHECK(distance(member.weights, undisturbed().weights) < rounding);
}

TEST_CASE("an error that comes back in every regrouping ends the job") {
  const CapturedLog log;
  Worker member{.after_step = summon_at_step_5};
  int mismatches = 0;
  ElasticJob job(1, [&](gw::Communicator& world, int worker) {
    if (worker == 0) return fit(world, {.elastic = true}, member);
    for (world = world.grow(); world.size() == 2 && mismatches < 100; world = world.shrink()) {
      outcome_of([&] { world.barrier(); });
      ++mismatches;
    }
  });
  CHECK_THAT(job.finish().at(0), has_text("Mismatch"));
  CHECK(mismatches == 9);
}

TEST_CASE("with too few workers a job saves, and waits for one more") {
  const std::string end = GENERATE("comes", "timeout", "stop");
  const Scratch scratch;
  std::vector<Worker> workers(3);
  std::atomic<gw::Trainer*> survivor = nullptr;
  workers[0].after_step = [&](gw::Communicator& world, auto&, auto&, std::int64_t step) {
    if (step == 2 && comes_true([&] { return survivor != nullptr; })) die(world);
  };
  workers[1].after_step = [&](auto&, gw::Trainer& trainer, auto&, std::int64_t step) {
    if (step == 2) survivor = &trainer;
  };
  ElasticJob job(
      2,
      [&](gw::Communicator& world, int worker) {
        fit(world, {.out = scratch / "run", .elastic = true, .min_workers = 2}, workers[worker]);
      },
      end == "timeout" ? 2s : 60s);
  REQUIRE(comes_true([&] { return exists(scratch / "run/model.safetensors"); }));
  if (end == "comes") job.start();
  if (end == "stop") survivor.load()->request_stop();
  const Strings outcomes = job.finish();

  if (end == "timeout") {
    CHECK_THAT(outcomes[1], has_text("no new worker has come") && has_text("1 of the 2 workers"));
    CHECK(outline_of_metrics(scratch / "run").size() == 2);
    return;
  }
  REQUIRE(outcomes[1] == "no error");
  CHECK(workers[1].result.stopped == (end == "stop"));
  if (end == "stop") return;
  CHECK(*workers[2].reported_steps.begin() == 3);
  CHECK(distance(workers[2].weights, undisturbed().weights) < rounding);
}

TEST_CASE("batch norm's statistics are the same on those that remain and on a newcomer") {
  std::vector<std::vector<float>> states(4);
  const auto train = [&](gw::Communicator& world, int worker, bool elastic) {
    Normed model;
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{.lr = 0.05, .momentum = 0.9},
                        {.sync_batch_norm = true, .elastic = elastic});
    const auto on_step = [&](const gw::StepResult& step) {
      if (!elastic) return;
      if (step.step == 3 && worker == 1) die(world);
      if (step.step == 6 && world.rank() == 0) ElasticJob::summon(world);
    };
    trainer.fit(gw::MemoryDataset(samples(36)), {.epochs = 4, .batch = 12, .on_step = on_step});
    states[worker] = state_of(model);
  };
  ElasticJob job(3, [&](gw::Communicator& world, int worker) { train(world, worker, true); });
  REQUIRE(job.finish().at(3) == "no error");
  CHECK(states[0] == states[2]);
  CHECK(states[0] == states[3]);
  gw::Communicator world = alone();
  train(world, 1, false);
  CHECK(distance(states[0], states[1]) < 1e-4);
}

/// Steps of the program's own, between calls of every other kind.
struct Program {
  void run(gw::Communicator& world, const std::filesystem::path& out, bool elastic,
           const std::function<void()>& on_start = {}) {
    Classifier model;
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{.lr = 0.1, .momentum = 0.9},
                        {.out = out, .elastic = elastic});
    if (on_start) on_start();
    const gw::Batch all = samples(12);
    const gw::MemoryDataset data(all);
    for (int round = 1; round <= 3; ++round) {
      for (int step = 0; step < 4;) {
        const auto edge = [&](int rank) { return all.size() * rank / world.size(); };
        try {
          losses.push_back(trainer.step(all.slice(edge(world.rank()), edge(world.rank() + 1))).loss);
          ++step;
        } catch (const gw::Regrouped&) {
          ++retries;
        }
      }
      losses.push_back(trainer.evaluate(data).loss);
      losses.push_back(trainer.fit(data, {.epochs = round, .batch = 5}).loss);
      losses.push_back(trainer.evaluate(data).loss);
    }
    weights = weights_of(model);
  }

  std::vector<float> losses;
  std::vector<float> weights;
  int retries = 0;
};

TEST_CASE("wherever a loss strikes, all ranks go on from the same place in their program") {
  const Scratch scratch;
  Program expected;
  gw::Communicator single = alone();
  expected.run(single, scratch / "alone", false);

  const CapturedLog log;
  std::mt19937 random(9);
  for (int history = 0; history < 40; ++history) {
    const auto victim = static_cast<int>(random() % 4);
    const std::chrono::microseconds delay{random() % (500U << (history % 8U))};
    CAPTURE(history, victim, delay.count());
    const std::filesystem::path out = history % 2 == 0 ? scratch / std::to_string(history) : "";
    std::vector<Program> programs(4);
    std::latch started(4);
    const Strings outcomes = ElasticJob(4, [&](gw::Communicator& world, int worker) {
                               // From outside, so that some collectives end well on only some ranks.
                               gw::Communicator handle = world.duplicate();
                               std::jthread assassin;
                               programs[worker].run(world, out, true, [&] {
                                 started.arrive_and_wait();
                                 if (worker != victim) return;
                                 assassin = std::jthread([&] {
                                   std::this_thread::sleep_for(delay);
                                   handle.abort("it was killed");
                                 });
                               });
                             }).finish();
    for (int worker = 0; worker < 4; ++worker) {
      if (worker == victim) continue;
      REQUIRE(outcomes[worker] == "no error");
      CHECK(distance(programs[worker].losses, expected.losses) < rounding);
      CHECK(distance(programs[worker].weights, expected.weights) < rounding);
      CHECK(programs[worker].retries <= 1);
    }
    if (!out.empty()) CHECK(outline_of_metrics(out) == outline_of_metrics(scratch / "alone"));
  }
  CHECK_THAT(log.text(), has_text("with 3 workers"));
}

TEST_CASE("an elastic Trainer says what it needs") {
  const auto refusal = [](bool connects_elastic, const gw::TrainerOptions& options) {
    gw::Communicator world = gw::Communicator::connect({.rank = 0, .size = 1, .elastic = connects_elastic});
    Classifier model;
    return outcome_of([&] { gw::Trainer(world, model, loss_of(model), gw::SGD{}, options); });
  };
  CHECK(refusal(true, {.elastic = true}) == "no error");
  CHECK_THAT(refusal(false, {.elastic = true}), has_text("has connected with elastic"));
  CHECK_THAT(refusal(true, {.min_workers = 2}), has_text("min_workers needs elastic"));
  CHECK_THAT(refusal(true, {.elastic = true, .min_workers = 2}), has_text("the job starts with 1"));
  CHECK_THAT(refusal(true, {.strategy = gw::Strategy::sharded, .elastic = true}), has_text("needs a folder"));
}

TEST_CASE("a job has one elastic Trainer at a time") {
  gw::Communicator world = gw::Communicator::connect({.rank = 0, .size = 1, .elastic = true});
  Classifier model;
  const auto make = [&] { return gw::Trainer(world, model, loss_of(model), gw::SGD{}, {.elastic = true}); };
  std::optional<gw::Trainer> first = make();
  CHECK_THAT(outcome_of(make), has_text("has an elastic Trainer already"));
  first.reset();
  CHECK(outcome_of(make) == "no error");
}

}  // namespace
