#include <filesystem>
#include <map>
#include <tuple>

#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "train/jobs.hpp"

namespace {

namespace fs = std::filesystem;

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
                       .schedule = {.warmup_steps = 2, .decay = gw::Schedule::Decay::cosine},
                       .seed = recipe.seed,
                       .checkpoint_every = 3,
                       .config = recipe.config,
                       .compression = recipe.compression});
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

std::map<std::string, std::string> files_in(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : fs::directory_iterator(folder)) files[entry.path().filename()] = content_of(entry);
  return files;
}

}  // namespace

TEST_CASE("a resumed run leaves the files of an unbroken one") {
  const Scratch scratch;
  const gw::Compression compression = GENERATE(gw::Compression::none, gw::Compression::int8);
  REQUIRE(train({.out = scratch / "unbroken", .workers = 2, .compression = compression}).outcome ==
          "no error");
  const auto expected = files_in(scratch / "unbroken");
  REQUIRE(expected.size() == 4);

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
  train({.out = scratch.path(), .crash_at = 8});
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
