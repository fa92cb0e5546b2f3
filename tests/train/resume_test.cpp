#include <filesystem>
#include <tuple>

#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "train/jobs.hpp"
#include "train/run_files.hpp"

namespace {

namespace fs = std::filesystem;
using Steps = std::vector<std::int64_t>;

/// A run of three epochs of four steps, with everything switched on that has state.
struct Recipe {
  fs::path out;
  bool resume = false;
  int workers = 1;
  /// Breaks off after this step, with no chance to save.
  std::int64_t crash_at = -1;
  std::int64_t width = 8;
  std::int64_t dataset_size = 23;
  std::int64_t batch = 7;
  std::uint64_t seed = 3;
  std::string config = R"({"model": "tiny"})";
  gw::Optimizer optimizer = gw::AdamW{.lr = 0.05};
  gw::Compression compression = gw::Compression::none;
  int kept = 3;
  bool reproducible = false;
};

struct Ending {
  std::string outcome;
  std::vector<float> weights;
  std::int64_t first_step = 0;
  gw::FitResult result;
};

void train_rank(gw::Communicator& world, const Recipe& recipe, Ending& ending) {
  Classifier model(0.2F, recipe.width);
  // No other rank may need the folder.
  gw::Trainer trainer(world, model, loss_of(model), recipe.optimizer,
                      {.out = world.rank() == 0 ? recipe.out : "/dev/null/run",
                       .resume = recipe.resume,
                       .checkpoint_every = 3,
                       .kept_checkpoints = recipe.kept,
                       .config = recipe.config,
                       .schedule = {.warmup_steps = 2, .decay = gw::Schedule::Decay::cosine},
                       .seed = recipe.seed,
                       .compression = recipe.compression,
                       .reproducible = recipe.reproducible});
  ending.first_step = trainer.steps();
  const auto crash = [&](const gw::StepResult& step) {
    if (step.step == recipe.crash_at) throw gw::Error("crash");
  };
  ending.result = trainer.fit({.train = std::make_shared<gw::MemoryDataset>(samples(recipe.dataset_size)),
                               .test = std::make_shared<gw::MemoryDataset>(samples(5))},
                              {.epochs = 3, .batch = recipe.batch, .on_step = crash});
  ending.weights = weights_of(model);
}

/// Returns the ending of the last rank, which has all that it knows from rank 0.
Ending train(const Recipe& recipe) {
  const auto rank_main = [&](gw::Communicator& world) {
    Ending ending;
    ending.outcome = outcome_of([&] { train_rank(world, recipe, ending); });
    return ending;
  };
  return results_of_ranks(recipe.workers, rank_main).back();
}

void damage(const fs::path& file, const std::string& how) {
  if (how == "a bit of a tensor") flip_bit(file, -9);
  if (how == "a bit of the header's length") flip_bit(file, 1);
  if (how == "a bit of the seed") flip_bit(file, content_of(file).find(R"("seed":")") + 8);
  if (how == "cut short") fs::resize_file(file, fs::file_size(file) - 1);
  if (how == "empty") fs::resize_file(file, 0);
}

}  // namespace

TEST_CASE("a resumed run leaves the files of an unbroken one") {
  const Scratch scratch;
  const gw::Compression compression = GENERATE(gw::Compression::none, gw::Compression::int8);
  REQUIRE(train({.out = scratch / "unbroken", .workers = 2, .compression = compression}).outcome ==
          "no error");
  const auto expected = files_in(scratch / "unbroken");
  REQUIRE(expected.size() == 7);

  // Before any checkpoint, in mid-epoch, after an epoch, with rows beyond the checkpoint, and after the end.
  for (const auto& [crash_at, saved] : {std::pair{2, 0}, {4, 3}, {5, 4}, {8, 6}, {12, 9}, {-1, 12}}) {
    CAPTURE(crash_at);
    const fs::path out = scratch / std::to_string(crash_at);
    train({.out = out, .workers = 2, .crash_at = crash_at, .compression = compression});
    std::ofstream(out / "metrics.jsonl", std::ios::app) << R"({"step": 99, "lo)";
    const Ending resumed = train({.out = out, .resume = true, .workers = 2, .compression = compression});
    CHECK(resumed.first_step == saved);
    CHECK(files_in(out) == expected);
  }
}

TEST_CASE("a run resumes on another number of workers") {
  const Scratch scratch;
  const gw::SGD sgd{.lr = 0.1, .momentum = 0.9};
  const Ending unbroken = train({.out = scratch / "unbroken", .optimizer = sgd});
  train({.out = scratch / "run", .workers = 3, .crash_at = 7, .optimizer = sgd});
  const Ending resumed = train({.out = scratch / "run", .resume = true, .workers = 2, .optimizer = sgd});
  CHECK(resumed.first_step == 6);
  CHECK(distance(resumed.weights, unbroken.weights) < 2e-6);
}

TEST_CASE("a run resumes with another batch where one starts at its position") {
  const Scratch scratch;
  train({.out = scratch.path(), .crash_at = 7});  // 14 samples into the second epoch
  const Ending resumed = train({.out = scratch.path(), .resume = true, .batch = 2});
  CHECK(resumed.result.steps == 6 + 5 + 12);
}

TEST_CASE("a folder that holds something else is refused and left as it is") {
  const Scratch scratch;
  train({.out = scratch.path(), .crash_at = 8, .kept = 1});
  Recipe recipe{.out = scratch.path(), .resume = true, .workers = 2};
  std::string expected;
  const auto checkpoint = scratch / "checkpoint.safetensors";

  SECTION("not asked to resume") {
    recipe.resume = false;
    expected = "holds another run";
  }
  SECTION("model") {
    recipe.width = 9;
    expected = "'model/head.weight' was float32 [3, 8] and is now float32 [3, 9]";
  }
  SECTION("config") {
    std::tie(recipe.config, expected) = GENERATE(table<std::string, std::string>({
        {R"({"model": "huge"})", R"(/model was "tiny" and is now "huge")"},
        {R"({"model": "tiny", "labels": [1]})", "/labels was unset and is now [1]"},
        {"{}", R"(/model was "tiny" and is now unset)"},
    }));
  }
  SECTION("optimizer") {
    recipe.optimizer = gw::SGD{};
    expected = "the optimizer was adamw and is now sgd";
  }
  SECTION("seed") {
    recipe.seed = 4;
    expected = "the seed was 3 and is now 4";
  }
  SECTION("dataset") {
    recipe.dataset_size = 24;
    expected = "an epoch of 23 samples, and this training set has 24";
  }
  SECTION("batch") {
    recipe.batch = 5;
    expected = "the old batch of 7";
  }
  SECTION("weights without a checkpoint") {
    fs::remove(checkpoint);
    expected = "no checkpoint to resume from";
  }
  SECTION("a checkpoint that is cut short") {
    fs::resize_file(checkpoint, fs::file_size(checkpoint) - 1);
    expected = checkpoint;
  }
  SECTION("a checkpoint with one wrong bit") {
    std::string bytes = content_of(checkpoint);
    const std::string where = GENERATE("in the tensors", "in the progress");
    bytes.at(where == "in the tensors" ? bytes.size() - 9 : bytes.find(R"(\"steps\":6)") + 10) ^= 1;
    scratch.write(checkpoint.filename(), bytes);
    expected = checkpoint;
  }
  SECTION("weights in place of a checkpoint") {
    scratch.write(checkpoint.filename(), content_of(scratch / "model.safetensors"));
    expected = "has no 'gradwire_checkpoint'";
  }

  const auto before = files_in(scratch.path());
  CHECK_THAT(train(recipe).outcome, has_text(expected));
  CHECK(files_in(scratch.path()) == before);
}

TEST_CASE("the newest few checkpoints stay, and so do the user's own copies") {
  const Scratch scratch;
  const auto [kept, steps] =
      GENERATE(table<int, Steps>({{1, {12}}, {2, {9, 12}}, {100, {3, 4, 6, 8, 9, 12}}}));
  train({.out = scratch.path(), .crash_at = 8, .kept = 100});
  const std::string sixth = content_of(scratch / "checkpoint.safetensors");
  const fs::path copy = scratch.write("checkpoint-6.safetensors", sixth);

  REQUIRE(train({.out = scratch.path(), .resume = true, .kept = kept}).outcome == "no error");
  CHECK(saved_steps(scratch.path()) == steps);
  CHECK((content_of(copy) == sixth));
  CHECK((content_of(scratch / "checkpoint.step-6.safetensors") == sixth) == (kept == 100));
}

TEST_CASE("damaged checkpoints are passed over, and a folder with no other is left as it is") {
  const std::string how = GENERATE("a bit of a tensor", "a bit of the header's length", "a bit of the seed",
                                   "cut short", "empty");
  const std::size_t count = GENERATE(1, 2, 3);
  CAPTURE(how, count);
  const Scratch scratch;
  const fs::path out = scratch / "run";
  train({.out = out, .crash_at = 11});
  std::vector<fs::path> damaged{out / "checkpoint.safetensors", out / "checkpoint.step-8.safetensors",
                                out / "checkpoint.step-6.safetensors"};
  damaged.resize(count);
  for (const fs::path& file : damaged) damage(file, how);
  const auto before = files_in(out);

  const CapturedLog log;
  const Ending resumed = train({.out = out, .resume = true, .workers = count == 3 ? 2 : 1});
  for (const fs::path& file : damaged) CHECK_THAT(count == 3 ? resumed.outcome : log.text(), has_text(file));
  if (count == 3) {
    CHECK_THAT(resumed.outcome, has_text("holds no sound checkpoint"));
    CHECK(differences(files_in(out), before).empty());
    return;
  }
  CHECK(resumed.first_step == (count == 1 ? 8 : 6));
  CHECK_THAT(log.text(), has_text("passing over a damaged checkpoint for that of step " +
                                  std::to_string(resumed.first_step)));
  train({.out = scratch / "unbroken"});
  CHECK(differences(files_in(out), files_in(scratch / "unbroken")).empty());
}

TEST_CASE("a run that goes back to an older checkpoint keeps no later row, even if it takes no step") {
  const Scratch scratch;
  const auto run_until = [&](std::int64_t steps) {
    gw::Communicator world = alone();
    Classifier model;
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{},
                        {.out = scratch.path(), .resume = true, .checkpoint_every = 2});
    while (trainer.steps() < steps) trainer.step(samples(3));
    trainer.save();
  };
  run_until(6);
  fs::remove(scratch / "checkpoint.safetensors");
  SECTION("with the rows as they were") {}
  SECTION("with shorter rows than the checkpoint knew") {
    std::string rows;
    for (int step = 1; step <= 6; ++step) rows += R"({"step":)" + std::to_string(step) + ",\"lr\":0}\n";
    scratch.write("metrics.jsonl", rows);
  }
  const CapturedLog log;
  run_until(4);
  CHECK(saved_steps(scratch.path()) == Steps{2, 4});
  CHECK(logs_each_step_once(scratch.path(), 4));
}

TEST_CASE("a folder is refused while its run is going, and free if that saved nothing") {
  const Scratch scratch;
  {
    gw::Communicator world = alone();
    Classifier model;
    const gw::Trainer running(world, model, loss_of(model), gw::SGD{}, {.out = scratch.path()});
    CHECK_THAT(train({.out = scratch.path(), .resume = true}).outcome, has_text("in use by another run"));
  }
  CHECK(train({.out = scratch.path()}).outcome == "no error");
}

TEST_CASE("a loop of one's own saves at its interval and resumes") {
  const Scratch scratch;
  const auto run_until = [&](std::int64_t steps, const fs::path& out) {
    gw::Communicator world = alone();
    Classifier model(0.2F);
    gw::Trainer trainer(world, model, loss_of(model), gw::AdamW{},
                        {.out = out, .resume = true, .checkpoint_every = 2});
    const std::int64_t first = trainer.steps();
    while (trainer.steps() < steps) trainer.step(samples(3 + trainer.steps()));
    return first;
  };
  run_until(6, scratch / "unbroken");
  run_until(3, scratch / "run");
  CHECK(run_until(6, scratch / "run") == 2);
  CHECK(files_in(scratch / "run") == files_in(scratch / "unbroken"));
}

// The file is the checkpoint of a Recipe with crash_at = 7. It must never be made again: it stands for the
// checkpoints that users have.
TEST_CASE("a checkpoint of format version 1 resumes", "[source_tree]") {
  const Scratch scratch;
  fs::copy_file(OLD_CHECKPOINTS "/checkpoint-v1.safetensors", scratch / "checkpoint.safetensors");
  const CapturedLog log;
  const Ending resumed = train({.out = scratch.path(), .resume = true});
  CHECK(resumed.first_step == 6);
  CHECK(resumed.result.steps == 12);
  CHECK(resumed.result.test.value().loss == Approx(0.5287219).epsilon(1e-4));
  CHECK_THAT(log.text(), has_text("metrics.jsonl lacks some rows"));
}

// The same for two workers with int8. One worker goes on from it, and so rounds nothing more.
TEST_CASE("a checkpoint of format version 3 resumes", "[source_tree]") {
  const Scratch scratch;
  fs::copy_file(OLD_CHECKPOINTS "/checkpoint-v3.safetensors", scratch / "checkpoint.safetensors");
  const CapturedLog log;
  const Ending resumed = train({.out = scratch.path(), .resume = true});
  CHECK(resumed.first_step == 6);
  CHECK(resumed.result.test.value().loss == Approx(0.524923).epsilon(1e-4));
}

// The same for the whole folder of a Recipe with crash_at = 8 and kept = 2.
TEST_CASE("a folder with an older checkpoint resumes from either", "[source_tree]") {
  const Scratch scratch;
  fs::copy(OLD_CHECKPOINTS "/two-checkpoints", scratch.path());
  const bool has_newest = GENERATE(true, false);
  if (!has_newest) fs::remove(scratch / "checkpoint.safetensors");
  const Ending resumed = train({.out = scratch.path(), .resume = true});
  CHECK(resumed.first_step == (has_newest ? 6 : 4));
  CHECK(resumed.result.test.value().loss == Approx(0.5287219).epsilon(1e-4));
  CHECK(logs_each_step_once(scratch.path(), 12));
}

// The same for a reproducible Recipe with crash_at = 7. Its settings are stored in words, which must stay.
TEST_CASE("a reproducible run's checkpoint resumes, or is refused for the processor alone", "[source_tree]") {
  if (!device_for(0).is_cpu()) {
    WARN("skipped: reproducible runs are for the CPU");
    return;
  }
  const Scratch scratch;
  fs::copy_file(OLD_CHECKPOINTS "/checkpoint-reproducible.safetensors", scratch / "checkpoint.safetensors");
  const CapturedLog log;
  const Ending resumed = train({.out = scratch.path(), .resume = true, .reproducible = true});
  if (resumed.outcome != "no error") {
    CHECK_THAT(resumed.outcome, has_text("had the instruction sets"));  // which are compared last
    return;
  }
  CHECK(resumed.first_step == 6);
  CHECK(distance(resumed.weights, train({.out = scratch / "unbroken", .reproducible = true}).weights) < 1e-5);
}
