#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include <gradwire/click_log.hpp>
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "train/jobs.hpp"
#include "train/run_files.hpp"

namespace {

using Sizes = std::vector<std::int64_t>;

/// A batch, cut into chunks of the given sizes. A negative size throws.
class Chunks final : public gw::DataStream {
 public:
  Chunks(gw::Batch all, Sizes sizes) : all_(all.to(gw::Device::cpu())), sizes_(std::move(sizes)) {}

  [[nodiscard]] std::unique_ptr<Reader> open(const Pass&) const override {
    return std::make_unique<Cutter>(*this);
  }

 private:
  struct Cutter final : Reader {
    explicit Cutter(const Chunks& stream) : stream(stream) {}

    std::unique_ptr<gw::Dataset> next() override {
      if (index == stream.sizes_.size()) return nullptr;
      const std::int64_t size = stream.sizes_[index++];
      if (size < 0) throw gw::IoError("planted");
      end += size;
      return std::make_unique<gw::MemoryDataset>(stream.all_.slice(end - size, end));
    }

    const Chunks& stream;
    std::size_t index = 0;
    std::int64_t end = 0;
  };

  gw::Batch all_;
  Sizes sizes_;
};

/// An epoch of five steps with a batch of 4: a chunk ends at steps 2, 4 and 5.
gw::StreamSplits splits(const Sizes& train = {8, 0, 7, 2}) {
  return {std::make_shared<Chunks>(samples(30), train), std::make_shared<Chunks>(samples(11), Sizes{6, 5})};
}

/// Trains a Classifier, which breaks off after step `crash_at`. Returns how the last rank ended.
std::string train(int workers, const std::filesystem::path& out, const gw::StreamSplits& data,
                  gw::FitOptions options, std::int64_t crash_at = -1) {
  options.on_step = [&](const gw::StepResult& step) {
    if (step.step == crash_at) throw gw::Error("crash");
  };
  const auto rank_main = [&](gw::Communicator& world) {
    Classifier model(0.2F);
    gw::Trainer trainer(world, model, loss_of(model), gw::AdamW{.lr = 0.05},
                        {.out = out, .resume = true, .checkpoint_every = 1, .seed = 3});
    return outcome_of([&] { trainer.fit(data, options); });
  };
  return results_of_ranks(workers, rank_main).back();
}

/// What each rank's `fit` on a libsvm file of its own ends with.
std::vector<std::string> outcomes_on(const std::vector<std::string>& contents) {
  return results_of_ranks(static_cast<int>(contents.size()), [&](gw::Communicator& world) {
    const Scratch scratch;
    const gw::ClickLog log = gw::open_click_log(scratch.write("log", contents[world.rank()]));
    Pair model;
    const auto loss = [&](const gw::Batch& batch) { return gw::mean(model.a * batch["values"]); };
    gw::Trainer trainer(world, model, loss, gw::SGD{});
    const std::string outcome = outcome_of([&] { trainer.fit(log, {.batch = 2}); });
    return trainer.step({{"values", gw::Tensor::zeros({1})}}).skipped ? "unusable" : outcome;
  });
}

/// Each rank's evaluation of scores that are given.
std::vector<gw::Evaluation> evaluate_scores(int workers, const std::vector<float>& scores,
                                            const std::vector<float>& labels) {
  return results_of_ranks(workers, [&](gw::Communicator& world) {
    gw::Batch batch = numbers(scores);
    batch.add("y", numbers(labels)["x"]);
    Pair model;
    const auto loss_of = [&](const gw::Batch& part) {
      gw::Loss loss = model.a;
      loss.predictions = {part["x"], part["y"]};
      return loss;
    };
    gw::Trainer trainer(world, model, loss_of, gw::SGD{}, {.micro_batch = 2});
    return trainer.evaluate(gw::MemoryDataset(batch), {.batch = 5});
  });
}

double auc_of(int workers, const std::vector<float>& scores, const std::vector<float>& labels) {
  return evaluate_scores(workers, scores, labels).back().metrics.at("auc");
}

}  // namespace

TEST_CASE("any number of workers trains the model that one worker does on a stream") {
  const auto train_with = [](int workers) {
    return results_of_ranks(workers, [](gw::Communicator& world) {
      Classifier model(0.3F);
      gw::Trainer trainer(world, model, loss_of(model), gw::SGD{.lr = 0.5}, {.seed = 3});
      const gw::FitResult result = trainer.fit(splits(), {.epochs = 3, .batch = 4});
      return std::pair{weights_of(model), result};
    });
  };
  const auto one = train_with(1).front();
  for (const auto& [weights, result] : train_with(GENERATE(2, 5))) {
    CHECK(distance(weights, one.first) < 2e-6);
    CHECK(result.steps == 15);
    CHECK(result.test.value().samples == 11);
    CHECK(result.test->loss == Approx(one.second.test->loss));
  }
}

TEST_CASE("a stream of one chunk trains as a dataset does") {
  const auto weights_after = [](const auto& data) {
    gw::Communicator world = alone();
    Classifier model(0.3F);
    gw::Trainer(world, model, loss_of(model), gw::SGD{.lr = 0.5}).fit(data, {.epochs = 2, .batch = 4});
    return weights_of(model);
  };
  CHECK(weights_after(Chunks(samples(10), {10})) == weights_after(gw::MemoryDataset(samples(10))));
}

TEST_CASE("each chunk is shuffled by itself, and anew in each epoch") {
  std::vector<float> all(40);
  std::iota(all.begin(), all.end(), 0.0F);
  gw::Communicator world = alone();
  Pair model;
  std::vector<std::vector<float>> orders;  // of the samples within their chunk
  const auto loss = [&](const gw::Batch& batch) {
    const auto chunk_start = static_cast<float>(orders.size() % 2 * 20);
    orders.push_back((batch["x"] - chunk_start).to_vector());
    return model.a;
  };
  gw::Trainer(world, model, loss, gw::SGD{}).fit(Chunks(numbers(all), {20, 20}), {.epochs = 2, .batch = 32});
  REQUIRE(orders.size() == 4);
  for (const auto& order : orders) {
    CHECK(std::ranges::is_permutation(order, std::span{all}.first(20)));
    CHECK(std::ranges::count(orders, order) == 1);
  }
}

TEST_CASE("on a stream, only `steps` tells where fit will end") {
  gw::Communicator world = alone();
  Classifier model;
  std::vector<gw::StepResult> steps;
  const auto note = [&](const gw::StepResult& step) { steps.push_back(step); };
  gw::Trainer(world, model, loss_of(model), gw::SGD{}).fit(splits(), {.batch = 4, .on_step = note});
  CHECK((steps.size() == 5 && !steps.back().last_step));

  gw::Trainer cosine(world, model, loss_of(model), gw::SGD{.lr = 1},
                     {.schedule = {.decay = gw::Schedule::Decay::cosine}});
  CHECK_THAT(outcome_of([&] { cosine.fit(splits()); }), has_text("a cosine schedule needs `steps`"));
  std::int64_t epochs = 0;
  const auto count = [&](const gw::EpochResult& epoch) { epochs = epoch.epoch; };
  cosine.fit(splits(), {.batch = 4, .steps = 10, .on_step = note, .on_epoch = count});
  CHECK((epochs == 2 && steps.back().last_step == 10));
  CHECK(steps.at(10).lr == Approx(0.5));
  CHECK_THAT(outcome_of([&] { cosine.fit(splits({0}), {.steps = 11}); }), has_text("training set is empty"));
}

TEST_CASE("a run on a stream resumes to the files of an unbroken one") {
  const Scratch scratch;
  const gw::FitOptions options{.epochs = 2, .batch = 4};
  REQUIRE(train(2, scratch / "unbroken", splits(), options) == "no error");
  // The checkpoint is one step older: in a chunk, at its end, in a later chunk, at an epoch's end, and after
  // it.
  for (const int crash_at : {2, 3, 4, 5, 6, 7, -1}) {
    CAPTURE(crash_at);
    const auto out = scratch / std::to_string(crash_at);
    train(2, out, splits(), options, crash_at);
    CHECK(train(2, out, splits(), options) == "no error");
    CHECK(files_in(out) == files_in(scratch / "unbroken"));
  }
}

TEST_CASE("a run does not resume on a stream that has changed") {
  const Scratch out;
  train(1, out.path(), splits(), {.batch = 4}, 4);
  const auto before = files_in(out.path());
  CHECK_THAT(train(2, out.path(), splits({8, 8}), {.batch = 4}),
             has_text("its first 15 samples are not those"));
  CHECK_THAT(train(2, out.path(), splits({8}), {.batch = 4}), has_text("the training data has changed"));
  CHECK_THAT(train(2, out.path(), splits(), {.batch = 2}), has_text("the old batch of 4"));
  CHECK(files_in(out.path()) == before);
}

TEST_CASE("a run does not resume on a file that has changed") {
  const Scratch scratch;
  const auto fit_on = [&](const std::string& content, std::int64_t steps) {
    gw::Communicator world = alone();
    Pair model;
    gw::Trainer trainer(world, model, [&](const gw::Batch&) { return model.a; }, gw::SGD{},
                        {.out = scratch / "run", .resume = true});
    return outcome_of([&] {
      trainer.fit(gw::open_click_log(scratch.write("log", content)), {.batch = 1, .steps = steps});
    });
  };
  CHECK(fit_on("1 1:1\n0 2:1\n", 1) == "no error");
  CHECK_THAT(fit_on("1 1:1\n0 2:1\n1\n", 2),
             has_text("(12 bytes in 1 file), and this is a stream (14 bytes"));
  CHECK_THAT(fit_on("1 1:1\n0 3:1\n", 2), has_text("the training data has changed"));
  CHECK(fit_on("1 1:1\n0 2:1\n", 2) == "no error");
}

TEST_CASE("ranks whose streams differ or fail all get an error") {
  const auto [odd_one, expected] = GENERATE(table<Sizes, std::string>({
      {{8}, "has no more data where rank 0"},
      {{8, 7, 2}, "has a chunk that ends at sample 17 where rank 0"},
      {{8, 3}, "has a chunk that ends at sample 11 where rank 0"},
      {{8, -1}, "failed on rank 1"},
      {{-1}, "failed on rank 1"},
  }));
  const auto outcomes = results_of_ranks(3, [&, odd_one = odd_one](gw::Communicator& world) {
    Classifier model;
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{});
    const Chunks data(samples(30), world.rank() == 1 ? odd_one : Sizes{8, 7});
    return std::array{outcome_of([&] { trainer.fit(data, {.batch = 4}); }),
                      outcome_of([&] { trainer.evaluate(data, {.batch = 4}); })};
  });
  for (const auto& [of_fit, of_evaluate] : outcomes) {
    CHECK_THAT(of_fit, has_text(expected));
    CHECK_THAT(of_evaluate, has_text(expected));
  }
}

TEST_CASE("ranks whose files differ all get an error") {
  for (const std::string& outcome : outcomes_on({"1 1:1\n0 2:1\n", "1 1:1\n"})) {
    CHECK_THAT(outcome, has_text("Mismatch: fit: rank 1") && has_text("6 bytes"));
  }
  for (const std::string& outcome : outcomes_on({"1 1:1\n0 2:1\n", "1 1:1\n0 3:1\n"})) {
    CHECK_THAT(outcome, has_text("Mismatch: fit: rank 1") && has_text("checksum"));
  }
}

TEST_CASE("a malformed line, which one rank parses, ends fit on all") {
  const std::vector<std::string> outcomes =
      outcomes_on(std::vector<std::string>(3, "1 1:1\n0 2:1\n\n1 3:x\n0 4:1\n"));
  for (const std::string& outcome : outcomes) CHECK_THAT(outcome, has_text("/log:4: the value in '3:x'"));
  CHECK(std::ranges::count_if(outcomes, [](const auto& outcome) { return outcome.starts_with("IoError"); }) ==
        1);
}

TEST_CASE("the AUC is the share of pairs in the right order, with ties as half") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  std::vector<float> scores{0.0F, -0.0F, infinity, -infinity, 1e-40F, -1e-40F, 1, std::nextafter(1.0F, 2.0F)};
  std::vector<float> labels{1, 0, 0, 1, 1, 0, 0, 1};
  for (int sample = 0; sample < 53; ++sample) {
    labels.push_back(sample % 3 == 0 ? 1 : 0);
    scores.push_back(static_cast<float>(sample * 7 % 11 - 5) + 2 * labels.back());
  }
  double pairs = 0;
  double ordered = 0;
  for (std::size_t one = 0; one < scores.size(); ++one) {
    for (std::size_t zero = 0; zero < scores.size(); ++zero) {
      if (labels[one] != 1 || labels[zero] != 0) continue;
      pairs += 1;
      ordered += scores[one] > scores[zero] ? 1 : scores[one] == scores[zero] ? 0.5 : 0;
    }
  }
  for (const gw::Evaluation& rank : evaluate_scores(GENERATE(1, 2, 6), scores, labels)) {
    CHECK(rank.metrics.at("auc") == ordered / pairs);
  }
}

TEST_CASE("the AUC is NaN for one class or a NaN score, and other labels are refused") {
  CHECK(std::isnan(auc_of(2, {1, 2, 3}, {1, 1, 1})));
  CHECK(std::isnan(auc_of(2, {std::nanf(""), 2, 3}, {1, 0, 1})));
  CHECK_THAT(outcome_of([] { auc_of(1, {1, 2}, {1, -1}); }), has_text("the label -1, which must be 0 or 1"));
}

TEST_CASE("a step leaves predictions alone, and an evaluation checks them") {
  gw::Communicator world = alone();
  Pair model;
  const auto loss_of = [&](const gw::Batch& batch) {
    gw::Loss loss = model.a;
    loss.predictions = {batch["x"], model.b};
    return loss;
  };
  gw::Trainer trainer(world, model, loss_of, gw::SGD{});
  CHECK(trainer.step(numbers({1, 2})).metrics.empty());
  CHECK_THAT(outcome_of([&] {
               trainer.evaluate(gw::MemoryDataset(numbers({1, 2})));
             }),
             has_text("a label for each score"));
}
