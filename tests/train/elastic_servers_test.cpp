// Workers come and go while the servers stay, and the model is the one that a single worker trains without
// servers. process/test_train_on_servers.py does the same to real processes.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <iterator>
#include <latch>
#include <random>

#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"
#include "train/elastic_job.hpp"
#include "train/jobs.hpp"
#include "train/recommender.hpp"

namespace {

using Strings = std::vector<std::string>;
using Hook = std::function<void(gw::Communicator&, Recommender&, std::int64_t step)>;

constexpr double rounding = 5e-5;
constexpr std::int64_t last_step = 16;
constexpr gw::AdamW optimizer{.lr = 0.05, .eps = 1e-3};

/// What one worker does besides training, and what came of it.
struct Worker {
  Hook in_loss;
  Hook after_step;
  Floats state;
  int final_size = 0;
};

void fit(gw::Communicator& world, gw::TrainerOptions options, Worker& worker,
         std::int64_t steps = last_step) {
  Recommender model;
  options.schedule.warmup_steps = 3;
  options.clip_norm = 1;
  std::optional<gw::Trainer> trainer;
  const auto loss = [&, plain = model.loss()](const gw::Batch& batch) {
    if (worker.in_loss) worker.in_loss(world, model, trainer->steps());
    return plain(batch);
  };
  trainer.emplace(world, model, loss, optimizer, options);
  const auto on_step = [&](const gw::StepResult& step) {
    if (worker.after_step) worker.after_step(world, model, step.step);
  };
  trainer->fit(gw::MemoryDataset(Recommender::data()), {.batch = 7, .steps = steps, .on_step = on_step});
  worker.state = model.everything();
  worker.final_size = world.size();
}

Floats undisturbed(Worker worker = {}) {
  gw::Communicator world = alone();
  fit(world, {}, worker);
  return worker.state;
}

Hook dies_at(std::int64_t fatal_step) {
  return [=](gw::Communicator& world, Recommender&, std::int64_t step) {
    if (step == fatal_step) die(world);
  };
}

TEST_CASE("elastic servers carry on with the workers that remain") {
  const int victim = GENERATE(0, 2);
  const std::int64_t step = victim == 0 ? 6 : 0;
  const auto strategy = GENERATE(gw::Strategy::ps, gw::Strategy::allreduce, gw::Strategy::sharded);
  CAPTURE(victim, step, strategy);
  const Scratch scratch;
  const CapturedLog log;
  std::vector<Worker> workers(3);
  std::latch started(3);
  for (int worker = 0; worker < 3; ++worker) {
    workers[worker].in_loss = [&, worker, is_first = true](auto& world, auto&, std::int64_t steps) mutable {
      if (std::exchange(is_first, false)) started.arrive_and_wait();
      if (worker == victim && steps == step) die(world);
    };
  }
  ElasticServers servers(2);
  const Strings outcomes =
      ElasticJob(3, servers, [&](gw::Communicator& world, int worker) {
        fit(world, {.out = scratch / "run", .strategy = strategy, .elastic = true}, workers[worker]);
      }).finish();

  CHECK(servers.finish() == Strings(2, "no error"));
  for (const int worker : {1, 2 - victim}) {
    REQUIRE(outcomes[worker] == "no error");
    CHECK(workers[worker].final_size == 2);
    CHECK(distance(workers[worker].state, undisturbed()) < rounding);
  }
}

TEST_CASE("elastic servers keep their tables for a newcomer that outlives the founders") {
  const auto strategy = GENERATE(gw::Strategy::ps, gw::Strategy::allreduce, gw::Strategy::sharded);
  const int replicas = GENERATE(1, 2);
  CAPTURE(strategy, replicas);
  const Scratch scratch;
  const CapturedLog log;
  // The new value has yet to reach the servers when the newcomer joins.
  const auto reset = [](gw::Communicator&, Recommender& model, std::int64_t step) {
    if (step != 6) return;
    if (model.head.bias().device().is_cpu()) model.head.bias().values()[0] = 0;
    model.freeze("head.bias");
  };
  std::vector<Worker> workers(3);
  workers[0].after_step = workers[1].after_step = [&](auto& world, auto& model, auto step) {
    reset(world, model, step);
    if (step == 5 && world.rank() == 0) ElasticJob::summon(world);
    if (step == 10) die(world);
  };
  int servers_seen = 0;
  ElasticServers servers(2, replicas);
  ElasticJob job(2, servers, [&](gw::Communicator& world, int worker) {
    if (worker == 2) servers_seen = world.servers();
    fit(world, {.out = scratch / "run", .strategy = strategy, .elastic = true}, workers[worker]);
  });
  REQUIRE(job.finish().at(2) == "no error");
  CHECK(servers.finish() == Strings(2, "no error"));
  CHECK(servers_seen == 2);
  CHECK(workers[2].final_size == 1);
  CHECK(distance(workers[2].state, undisturbed({.after_step = reset})) < rounding);
}

TEST_CASE("elastic servers keep a checkpoint's clocks through a loss in the first step") {
  const Scratch scratch;
  const CapturedLog log;
  std::vector<Worker> workers(2);
  gw::Communicator single = alone();
  fit(single, {.out = scratch / "run"}, workers[0], 8);

  std::atomic<bool> has_started = false;
  workers[0].in_loss = [&](auto& world, auto&, auto) {
    if (comes_true([&] { return has_started.load(); })) die(world);
  };
  workers[1].in_loss = [&](auto&, auto&, auto) { has_started = true; };
  ElasticServers servers(2);
  const Strings outcomes =
      ElasticJob(2, servers, [&](gw::Communicator& world, int worker) {
        fit(world, {.out = scratch / "run", .resume = true, .strategy = gw::Strategy::ps, .elastic = true},
            workers[worker]);
      }).finish();
  REQUIRE(outcomes[1] == "no error");
  CHECK(distance(workers[1].state, undisturbed()) < rounding);
}

TEST_CASE("elastic servers outlast a newcomer with other tables") {
  const CapturedLog log;
  std::vector<Worker> workers(2);
  workers[0].after_step = [&](auto& world, auto&, auto step) {
    if (step == 5 && world.rank() == 0) ElasticJob::summon(world);
  };
  struct Larger : Recommender {
    gw::EmbeddingBag& more = add<gw::EmbeddingBag>("more", gw::SparseOptions{});
  };
  ElasticServers servers(2);
  ElasticJob job(2, servers, [&](gw::Communicator& world, int worker) {
    const gw::TrainerOptions options{.strategy = gw::Strategy::ps, .elastic = true};
    if (worker < 2) return fit(world, options, workers[worker]);
    Larger model;
    const gw::Trainer trainer(world, model, model.loss(), optimizer, options);
  });
  const Strings outcomes = job.finish();
  REQUIRE(outcomes[1] == "no error");
  CHECK_THAT(outcomes[2], has_text("Mismatch") && has_text("more.weight"));
  CHECK(distance(workers[1].state, undisturbed()) < rounding);
}

TEST_CASE("elastic servers are lost before and after a worker") {
  const int lost = GENERATE(0, 2);
  const std::int64_t moment = GENERATE(2, 7);
  const int replicas = GENERATE(1, 2);
  CAPTURE(lost, moment, replicas);
  const CapturedLog log;
  ElasticServers servers(3, replicas);
  std::vector<Worker> workers(4);
  workers[0].in_loss = dies_at(4);
  workers[1].after_step = [&](auto& world, auto&, auto step) {
    if (step == moment) servers.kill(lost);
    if (step == 10 && world.rank() == 0) ElasticJob::summon(world);
  };
  ElasticJob job(3, servers, [&](gw::Communicator& world, int worker) {
    fit(world, {.strategy = gw::Strategy::ps, .elastic = true}, workers[worker]);
  });
  const Strings outcomes = job.finish();
  const Strings of_servers = servers.finish();
  if (replicas == 1) {
    for (const std::string& outcome : {outcomes[1], outcomes[2], of_servers[1]})
      CHECK_THAT(outcome, has_text("PeerLost") && has_text("server " + std::to_string(lost)));
    return;
  }
  CHECK(of_servers[1] == "no error");
  for (const int worker : {1, 2, 3}) {
    REQUIRE(outcomes.at(worker) == "no error");
    CHECK(distance(workers[worker].state, undisturbed()) < rounding);
  }
}

/// The weights after each of the program's own steps, and then the rows too.
Floats step_through(gw::Communicator& world, gw::TrainerOptions options,
                    const std::function<void(std::int64_t steps)>& between_steps) {
  Recommender model;
  options.clip_norm = 1;
  options.bucket_bytes = 4;
  gw::Trainer trainer(world, model, model.loss(), optimizer, options);
  const gw::Batch all = Recommender::data();
  Floats history;
  while (trainer.steps() < last_step) {
    between_steps(trainer.steps());
    const auto edge = [&](int rank) { return all.size() * rank / world.size(); };
    try {
      trainer.step(all.slice(edge(world.rank()), edge(world.rank() + 1)));
    } catch (const gw::Regrouped&) {
      continue;
    }
    std::ranges::copy(weights_of(model), std::back_inserter(history));
  }
  between_steps(last_step);
  trainer.synchronize();
  std::ranges::copy(model.everything(), std::back_inserter(history));
  return history;
}

TEST_CASE("elastic servers apply each step once, wherever in it a loss strikes") {
  gw::Communicator single = alone();
  const Floats expected = step_through(single, {}, [](std::int64_t) {});

  const CapturedLog log;
  std::mt19937 random(9);
  const int histories = std::getenv("GW_TEST_LONG") != nullptr ? 1000 : 48;  // NOLINT(concurrency-mt-unsafe)
  for (int history = 0; history < histories; ++history) {
    const auto victim = static_cast<int>(random() % 3);
    const double share_of_step = std::uniform_real_distribution()(random);
    const gw::Strategy strategy = history % 3 == 0 ? gw::Strategy::allreduce : gw::Strategy::ps;
    CAPTURE(history, victim, share_of_step);
    std::vector<Floats> results(3);
    ElasticServers servers(2, 1 + history % 2);
    const auto body = [&](gw::Communicator& world, int worker) {
      // From outside, so that a push or a commit reaches only some servers.
      gw::Communicator handle = world.duplicate();
      std::jthread assassin;
      auto step_start = std::chrono::steady_clock::now();
      results[worker] = step_through(world, {.strategy = strategy, .elastic = true}, [&](std::int64_t steps) {
        if (worker != victim) return;
        const auto now = std::chrono::steady_clock::now();
        const auto delay = (now - std::exchange(step_start, now)) * share_of_step;
        if (steps == last_step) assassin.join();
        if (steps != 4) return;
        assassin = std::jthread([&handle, delay] {
          std::this_thread::sleep_for(delay);
          handle.abort("it was killed");
        });
      });
    };
    const Strings outcomes = ElasticJob(3, servers, body).finish();
    CHECK(servers.finish() == Strings(2, "no error"));
    for (int worker = 0; worker < 3; ++worker) {
      if (worker == victim) continue;
      REQUIRE(outcomes[worker] == "no error");
      CHECK(distance(results[worker], expected) < rounding);
    }
  }
}

TEST_CASE("elastic servers end a ParameterClient's tables with the era, and serve a new one") {
  std::string old_table;
  Floats rows{-1, -1};
  ElasticServers servers(2, 2);
  const Strings outcomes =
      ElasticJob(2, servers, [&](gw::Communicator& world, int worker) {
        const gw::SparseOptions plain{.width = 1, .optimizer = gw::SGD{.lr = 1}, .initial_range = 0};
        const std::vector<std::uint64_t> keys{1, 2};
        Floats gradients{-3, -4};
        gw::SparseTable before = gw::ParameterClient(world).sparse("rows", plain);
        before.push(keys, std::span{gradients}).wait();
        world.barrier();
        if (worker == 0) return world.close();
        world = world.shrink();
        old_table = outcome_of([&] { before.pull(keys, std::span{rows}).wait(); });
        gw::SparseTable after = gw::ParameterClient(world).sparse("rows", plain);
        after.push_pull(keys, std::span{gradients}, std::span{rows}).wait();
      }).finish();
  CHECK(outcomes == Strings(2, "no error"));
  CHECK(servers.finish() == Strings(2, "no error"));
  CHECK_THAT(old_table, has_text("has replaced this communicator"));
  CHECK(rows == Floats{3, 4});
}

TEST_CASE("elastic servers: one that does not answer holds up a Trainer's end for two peer timeouts") {
  const CapturedLog log;
  std::atomic<bool> has_ended = false;
  ElasticServers servers(1);
  const auto body = [&](gw::Communicator& world, int) {
    Recommender model;
    {
      const gw::Trainer trainer(world, model, model.loss(), optimizer, {.elastic = true});
      servers.jam();
    }
    has_ended = true;
    (void)model.everything();
  };
  ElasticJob job(1, servers, body, std::chrono::seconds{3});
  CHECK(comes_true([&] { return has_ended.load(); }));
  servers.finish();
  CHECK_THAT(job.finish().at(0), has_text("for server 0") && has_text("has given up"));
}

TEST_CASE("elastic servers: the Trainer refuses what it could not carry through a loss") {
  Strings refusals;
  const auto refusal = [](gw::Communicator& world, Recommender& model, const gw::TrainerOptions& options) {
    return outcome_of([&] { gw::Trainer(world, model, model.loss(), optimizer, options); });
  };
  ElasticServers servers(1);
  ElasticJob(1, servers, [&](gw::Communicator& world, int) {
    Recommender model;
    refusals = {refusal(world, model, {.strategy = gw::Strategy::ps, .staleness = 1, .elastic = true}),
                refusal(world, model, {.elastic = true}), refusal(world, model, {.elastic = true})};
    refusals.push_back(outcome_of([&] { (void)model.everything(); }));
  }).finish();
  REQUIRE(refusals.size() == 4);
  CHECK_THAT(refusals[0], has_text("elastic cannot go with staleness"));
  CHECK(refusals[1] == "no error");
  CHECK_THAT(refusals[2], has_text("'items.weight' has one already"));
  CHECK(refusals[3] == "no error");  // the tables outlive their Trainer

  gw::Communicator world = gw::Communicator::connect({.rank = 0, .size = 1, .elastic = true});
  Recommender model;
  CHECK_THAT(refusal(world, model, {.elastic = true}), has_text("needs parameter servers"));
}

}  // namespace
