// A run's folder passes from one rank 0 to the next. process/test_train_fencing.py has real processes.

#include <atomic>
#include <string_view>

#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "train/disk_hook.hpp"
#include "train/elastic_job.hpp"
#include "train/run_files.hpp"

namespace {

namespace fs = std::filesystem;

/// Returns the weights. Each row of metrics is longer by `padding` bytes.
std::vector<float> fit(gw::Communicator& world, gw::TrainerOptions options, std::int64_t steps,
                       const std::function<void(std::int64_t step)>& after_step, std::size_t padding = 0) {
  Classifier model;
  const auto loss = [padding, plain = loss_of(model)](const gw::Batch& batch) {
    gw::Loss padded = plain(batch);
    padded.metrics["x" + std::string(padding, 'x')] = padded.mean;
    return padded;
  };
  options.elastic = true;
  gw::Trainer(world, model, loss, gw::AdamW{}, options)
      .fit(gw::MemoryDataset(samples(120)),
           {.batch = 8, .steps = steps, .on_step = [&](const auto& step) { after_step(step.step); }});
  return weights_of(model);
}

/// The era in which the writer took office whose hidden folder a call names last, or -1.
int writer_of(const std::string& call) {
  constexpr std::string_view prefix = "/.gradwire-writer-";
  const std::size_t found = call.rfind(prefix);
  return found == std::string::npos ? -1 : std::stoi(call.substr(found + prefix.size() + 17));
}

TEST_CASE("a rank 0 that stood still at any point of its work on the disk changes nothing when it wakes") {
  // Worker 1 stands still while it takes over from worker 0, or soon after.
  const int sleeper = GENERATE(0, 1);
  const int workers = 3 + sleeper;
  constexpr std::int64_t steps = 6;
  const CapturedLog log;
  for (int last_call = 1; last_call <= 24; ++last_call) {
    const auto strategy = last_call % 3 == 0 ? gw::Strategy::sharded : gw::Strategy::allreduce;
    CAPTURE(sleeper, last_call);
    const Scratch out;
    std::atomic<gw::Communicator*> sleepers_world = nullptr;
    std::atomic<int> calls = 0;
    std::atomic<bool> may_wake = false;
    const DiskHook hook([&](const std::string& call) {
      const int writer = writer_of(call);
      if (sleepers_world == nullptr || writer < sleeper || ++calls != last_call) return 0;
      gw::Communicator& world = *sleepers_world;
      world.abort("it stands still");
      outcome_of([&] { (void)world.shrink(); });  // which fails, and spares the others their wait for it
      comes_true([&] { return may_wake.load(); });
      return 0;
    });

    std::atomic<int> finished = 0;
    std::vector<float> weights;
    ElasticJob job(workers, [&](gw::Communicator& world, int worker) {
      const auto after_step = [&](std::int64_t step) {
        if (step == 1 && worker == sleeper) sleepers_world = &world;
        if (step == 2 && worker < sleeper) die(world);
      };
      const gw::TrainerOptions options{
          .out = out.path(), .checkpoint_every = 1, .kept_checkpoints = 2, .strategy = strategy};
      const std::vector<float> own = fit(world, options, steps, after_step);
      if (worker == workers - 1) weights = own;
      ++finished;
    });
    CHECK(comes_true([&] { return finished == 2; }));
    const auto before = files_in(out.path(), EventFiles::included);
    may_wake = true;
    const std::vector<std::string> outcomes = job.finish();

    REQUIRE(outcomes.back() == "no error");
    CHECK(outcomes[sleeper] != "no error");
    const auto changed = differences(files_in(out.path(), EventFiles::included), before);
    CAPTURE(changed);
    CHECK(changed.empty());
    CHECK(files_in(out.path()).size() == 6);
    CHECK(saved_steps(out.path()).back() == steps);
    CHECK(logs_each_step_once(out.path(), steps));
    Classifier saved;
    gw::load_weights(saved, out / "model.safetensors");
    CHECK(weights_of(saved) == weights);
  }
}

TEST_CASE("metrics that outgrow the ranks' memory of them are whole after take-overs and a resume") {
  constexpr std::size_t padding = 40'000;
  const Scratch out;
  const CapturedLog log;
  const auto has_saved_75 = [&] {
    try {
      return std::ranges::count(saved_steps(out.path()), 75) > 0;
    } catch (const std::exception&) {
      return false;  // a file was renamed meanwhile
    }
  };
  const auto run = [&](std::int64_t steps, std::vector<std::int64_t> deaths) {
    return ElasticJob(std::ssize(deaths),
                      [&](gw::Communicator& world, int worker) {
                        const auto after_step = [&](std::int64_t step) {
                          if (step == 76) comes_true(has_saved_75);  // which is written in the background
                          if (step == deaths[worker]) die(world);
                        };
                        fit(world, {.out = out.path(), .resume = true}, steps, after_step, padding);
                      })
        .finish()
        .back();
  };
  run(100, {40, 70, 80, 83});
  REQUIRE(saved_steps(out.path()).back() == 75);
  CHECK(logs_each_step_once(out.path(), 83));
  REQUIRE(run(100, {77, -1, -1}) == "no error");
  CHECK(logs_each_step_once(out.path(), 100));
  CHECK_THAT(log.text(), !has_text("lacks some rows"));
}

TEST_CASE("a new rank 0 with a folder of its own has all recent rows, and warns if there were more") {
  const std::size_t padding = GENERATE(0, 40'000);
  const Scratch scratch;
  const CapturedLog log;
  const auto outcomes = ElasticJob(3, [&](gw::Communicator& world, int worker) {
                          const auto after_step = [&](std::int64_t step) {
                            if (step == 40 && worker == 0) die(world);
                          };
                          fit(world, {.out = scratch / std::to_string(worker)}, 44, after_step, padding);
                        }).finish();
  REQUIRE(outcomes[1] == "no error");
  CHECK(saved_steps(scratch / "1").back() == 44);
  CHECK(!fs::exists(scratch / "2"));
  CHECK(logs_each_step_once(scratch / "1", 44) == (padding == 0));
  CHECK((log.text().find("lacks some rows from before step") == std::string::npos) == (padding == 0));
}

TEST_CASE("a new rank 0 leaves another run's folder alone") {
  const Scratch scratch;
  const auto nothing = [](std::int64_t) {};
  ElasticJob(1, [&](auto& world, int) {
    fit(world, {.out = scratch / "1", .seed = 1}, 2, nothing);
  }).finish();
  const auto before = files_in(scratch / "1");

  const CapturedLog log;
  const auto outcomes =
      ElasticJob(3, [&](gw::Communicator& world, int worker) {
        const auto after_step = [&](std::int64_t step) {
          if (step == 3 && worker == 0) die(world);
        };
        fit(world, {.out = scratch / std::to_string(worker), .resume = true}, 5, after_step);
      }).finish();
  CHECK_THAT(outcomes[1], has_text("is another run's: the seed was 1 and is now 0"));
  CHECK(differences(files_in(scratch / "1"), before).empty());
}

}  // namespace
