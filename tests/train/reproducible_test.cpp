// Reproducible runs, which are compared bit by bit. process/test_train_reproducible.py has the command's
// part.

#include <atomic>
#include <bit>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <limits>
#include <numeric>
#include <thread>
#include <tuple>

#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "train/elastic_job.hpp"
#include "train/jobs.hpp"
#include "train/normed.hpp"
#include "train/run_files.hpp"

namespace {

using Floats = std::vector<float>;
using Shares = std::vector<std::int64_t>;
using Model = std::unique_ptr<gw::Module>;

std::vector<std::uint32_t> bits_of(const Floats& values) {
  std::vector<std::uint32_t> bits(values.size());
  std::ranges::transform(values, bits.begin(),
                         [](float value) { return std::bit_cast<std::uint32_t>(value); });
  return bits;
}

/// On the CPU, whatever device the other tests are on.
template <class Function>
auto results_on_cpus(int size, const Function& rank_main, const gw::ConnectOptions& options = {}) {
  std::vector<std::invoke_result_t<Function, gw::Communicator&>> results(size);
  const auto body = [&](gw::Communicator& world) {
    gw::set_threads(1);
    gw::set_seed(world.rank());
    results[world.rank()] = rank_main(world);
  };
  gw::testing::run_ranks(size, body, options);
  return results;
}

gw::Batch share_of(const gw::Batch& batch, const Shares& shares, int rank) {
  const std::int64_t begin = std::accumulate(shares.begin(), shares.begin() + rank, std::int64_t{0});
  return batch.slice(begin, begin + shares[rank]);
}

/// Adds noise to each sample that it hands out.
class Augmented final : public gw::Dataset {
 public:
  explicit Augmented(const gw::Batch& all) : all_(all) {}

  [[nodiscard]] std::int64_t size() const override { return all_.size(); }
  [[nodiscard]] gw::Batch get(std::span<const std::int64_t> indices) const override {
    gw::Batch plain = all_.get(indices);
    if (plain["x"].dtype() != gw::DType::float32) return plain;
    return {{"x", plain["x"] + gw::Tensor::normal(plain["x"].shape(), 0, 0.1F)}, {"y", plain["y"]}};
  }

 private:
  gw::MemoryDataset all_;
};

/// Chunks of 11, 24 and 37 samples.
class Chunked final : public gw::DataStream {
 public:
  [[nodiscard]] std::unique_ptr<Reader> open(const Pass&) const override {
    return std::make_unique<Chunks>();
  }

 private:
  struct Chunks final : Reader {
    std::unique_ptr<gw::Dataset> next() override {
      return given < 3 ? std::make_unique<Augmented>(samples(11 + 13 * given++)) : nullptr;
    }

    std::int64_t given = 0;
  };
};

/// Each is large enough for its kernels to divide their loops.
struct Task {
  std::string name;
  std::function<Model()> make;
  gw::Shape sample;
  std::int64_t micro_batch;
};

Model make_mlp() {
  auto model = std::make_unique<gw::Sequential>();
  model->append<gw::Linear>(301, 520);
  model->append<gw::Linear>(520, 510);
  model->append<gw::ReLU>();
  model->append<gw::Linear>(510, 10);
  return model;
}

/// Its convolutions are oneDNN's.
Model make_normed() {
  auto model = std::make_unique<gw::Sequential>();
  model->append<gw::Conv2d>(3, 32, 5, gw::ConvOptions{.padding = 2});
  model->append<gw::BatchNorm>(32);
  model->append<gw::ReLU>();
  model->append<gw::Conv2d>(32, 64, 3, gw::ConvOptions{.stride = 2, .padding = 1});
  model->append<gw::BatchNorm>(64);
  model->append<gw::Flatten>();
  model->append<gw::Linear>(64 * 8 * 8, 10);
  return model;
}

Model make_gpt() {
  return gw::make_gpt({.vocabulary = 10,
                       .length = 48,
                       .width = 64,
                       .heads = 2,
                       .layers = 1,
                       .embedding_dropout = 0.1F,
                       .attention_dropout = 0.1F,
                       .residual_dropout = 0.1F});
}

const Task mlp{"mlp", make_mlp, {301}, 16};
const Task cnn{"cnn", [] { return gw::make_model("cnn", {.input = {1, 16, 16}}); }, {1, 16, 16}, 16};
const Task normed{"batch norm", make_normed, {3, 16, 16}, 8};
const Task gpt{"gpt", make_gpt, {48}, 4};
const Task tiny{"tiny", [] { return Model(std::make_unique<Normed>()); }, {5}, 4};

gw::Batch data_for(const Task& task, std::int64_t count) {
  gw::set_seed(7);
  const gw::Shape& one = task.sample;
  const gw::Shape shape =
      one.axes() == 1 ? gw::Shape{count, one[0]} : gw::Shape{count, one[0], one[1], one[2]};
  const auto integers = [](const gw::Shape& extents, float limit) {
    return gw::cast(gw::Tensor::uniform(extents, 0, limit), gw::DType::int64);
  };
  if (task.name == "gpt") return {{"x", integers(shape, 10)}, {"y", integers(shape, 10)}};
  return {{"x", gw::Tensor::normal(shape)}, {"y", integers({count}, 3)}};
}

gw::LossFunction loss_for(const gw::Module& model) {
  return [&model](const gw::Batch& batch) {
    const gw::Tensor outputs = model(batch["x"]);
    const gw::Tensor logits = gw::reshape(outputs, {-1, outputs.shape()[-1]});
    const gw::Tensor labels = gw::flatten(batch["y"], 0);
    gw::Loss loss = gw::cross_entropy(logits, labels);
    loss.metrics["accuracy"] = gw::accuracy(logits, labels);
    loss.weight = static_cast<double>(batch.size()) / 3;  // whose sums are not exact
    return loss;
  };
}

/// A batch is five micro-batches. An epoch's second and last is two and a half.
struct Recipe {
  Task task = tiny;
  int workers = 1;
  int threads = 1;
  std::string transport = "auto";
  std::string algorithm = "auto";
  gw::Strategy strategy = gw::Strategy::allreduce;
  gw::Precision precision = gw::Precision::fp32;
  gw::Optimizer optimizer = gw::AdamW{.lr = 0.01};
  gw::Schedule schedule;
  double clip_norm = 0.5;
  bool reproducible = true;
  std::int64_t epochs = 1;
  std::int64_t batch = 0;
  /// Breaks off after this step, with no chance to save.
  std::int64_t crash_at = -1;
  bool elastic = false;
  std::function<void()> in_loss;
  std::function<void(std::int64_t step)> after_step;
};

struct Ending {
  std::string outcome;
  Floats weights;
  std::string model;
  std::string metrics;
};

/// One worker's part. Resumes what `out` holds.
Ending fit(gw::Communicator& world, const Recipe& recipe, const Scratch& out) {
  const Task& task = recipe.task;
  const Model model = task.make();
  const std::int64_t size = task.micro_batch;
  const gw::DataSplits data{.train = std::make_shared<Augmented>(data_for(task, size * 15 / 2)),
                            .test = std::make_shared<gw::MemoryDataset>(data_for(task, size * 5 / 2))};
  const auto loss = [&, plain = loss_for(*model)](const gw::Batch& part) {
    if (recipe.in_loss) recipe.in_loss();
    return plain(part);
  };
  const auto on_step = [&](const gw::StepResult& step) {
    if (step.step == recipe.crash_at) throw gw::Error("crash");
    if (recipe.after_step) recipe.after_step(step.step);
  };
  const std::string outcome = outcome_of([&] {
    gw::Trainer(world, *model, loss, recipe.optimizer,
                {.out = out.path(),
                 .resume = true,
                 .checkpoint_every = recipe.epochs > 1 ? 3 : 0,
                 .schedule = recipe.schedule,
                 .clip_norm = recipe.clip_norm,
                 .micro_batch = size,
                 .threads = recipe.threads,
                 .precision = recipe.precision,
                 .strategy = recipe.strategy,
                 .elastic = recipe.elastic,
                 .reproducible = recipe.reproducible})
        .fit(data, {.epochs = recipe.epochs,
                    .batch = recipe.batch > 0 ? recipe.batch : 5 * size,
                    .on_step = on_step});
  });
  return {outcome, weights_of(*model)};
}

Ending with_files(Ending ending, const Scratch& out) {
  ending.model = content_of(out / "model.safetensors");
  ending.metrics = metrics_of(out.path());
  return ending;
}

Ending train(const Recipe& recipe, const Scratch& out = {}) {
  const auto rank_main = [&](gw::Communicator& world) { return fit(world, recipe, out); };
  const gw::ConnectOptions network{.transport = recipe.transport, .algorithm = recipe.algorithm};
  return with_files(results_on_cpus(recipe.workers, rank_main, network).back(), out);
}

void check_same(const Ending& ending, const Ending& expected) {
  CHECK(ending.outcome == "no error");
  CHECK(!ending.model.empty());
  CHECK((ending.model == expected.model));
  CHECK((bits_of(ending.weights) == bits_of(expected.weights)));
  CHECK(ending.metrics == expected.metrics);
}

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

/// One step of SGD at rate 1 on a Pair, in micro-batches of one sample.
struct PairStep {
  gw::StepResult result;
  Floats weights;
};

PairStep step_pair(const Floats& values, const Shares& shares,
                   const std::function<gw::Loss(const Pair&, const gw::Tensor& x)>& loss) {
  const auto rank_main = [&](gw::Communicator& world) {
    Pair model;
    gw::Trainer trainer(world, model, [&](const gw::Batch& part) { return loss(model, part["x"]); },
                        gw::SGD{.lr = 1}, {.micro_batch = 1, .threads = 1, .reproducible = true});
    const gw::StepResult result = trainer.step(share_of(numbers(values), shares, world.rank()));
    return PairStep{result, weights_of(model)};
  };
  return results_on_cpus(static_cast<int>(shares.size()), rank_main).back();
}

gw::Loss slope_of_a(const Pair& model, const gw::Tensor& x) { return gw::mean(model.a * x); }

}  // namespace

TEST_CASE("a reproducible run writes the same files for any workers, threads and transport") {
  const Task task = GENERATE(mlp, cnn, normed, gpt);
  const gw::Precision precision = GENERATE(gw::Precision::fp32, gw::Precision::bf16);
  const CapturedLog log;  // of a processor without bfloat16
  const Ending expected = train({.task = task, .precision = precision});
  for (Recipe recipe : std::vector<Recipe>{{.threads = 2},
                                           {.threads = 3},
                                           {.workers = 2, .transport = "tcp", .algorithm = "ring"},
                                           {.workers = 3, .transport = "shm"},
                                           {.workers = 4, .strategy = gw::Strategy::sharded},
                                           {.workers = 7, .algorithm = "tree"}}) {
    CAPTURE(task.name, precision, recipe.workers, recipe.threads);
    recipe.task = task;
    recipe.precision = precision;
    check_same(train(recipe), expected);
  }
}

TEST_CASE("a reproducible run trains the ordinary run's weights, to rounding") {
  const Task task = GENERATE(mlp, cnn, normed, gpt);
  const gw::Precision precision = GENERATE(gw::Precision::fp32, gw::Precision::bf16);
  CAPTURE(task.name, precision);
  const CapturedLog log;
  Recipe recipe{.task = task, .precision = precision, .optimizer = gw::SGD{.lr = 0.1}};
  const Floats weights = train(recipe).weights;
  recipe.reproducible = false;
  const double error = distance(weights, train(recipe).weights);
  recipe.optimizer = gw::SGD{.lr = 0};
  const double movement = distance(weights, train(recipe).weights);
  CHECK(error < movement * (precision == gw::Precision::fp32 ? 1e-3 : 2e-2));
}

TEST_CASE("a reproducible run ends the same after crashes and resumes with other workers") {
  const Scratch out;
  CHECK(has(train({.workers = 3, .epochs = 4, .crash_at = 4}, out).outcome, "crash"));
  CHECK(has(train({.workers = 7, .strategy = gw::Strategy::sharded, .epochs = 4, .crash_at = 7}, out).outcome,
            "crash"));
  check_same(train({.workers = 2, .threads = 2, .epochs = 4}, out), train({.epochs = 4}));
}

TEST_CASE("a reproducible run ends the same when workers die and join") {
  const gw::Strategy strategy = GENERATE(gw::Strategy::allreduce, gw::Strategy::sharded);
  const Scratch out;
  std::atomic<bool> has_summoned = false;
  std::vector<Ending> endings(4);
  ElasticJob job(3, [&](gw::Communicator& world, int worker) {
    const gw::DeviceScope on_cpu(gw::Device::cpu());
    Recipe recipe{.strategy = strategy, .epochs = 5, .elastic = true};
    // Between two of its micro-batches in the third step.
    recipe.in_loss = [&, calls = 0]() mutable {
      if (worker == 0 && gw::is_training() && ++calls == 5) die(world);
    };
    recipe.after_step = [&](std::int64_t step) {
      if (worker == 2 && step == 8) die(world);
      if (worker == 1 && step == 5 && !has_summoned.exchange(true)) ElasticJob::summon(world);
    };
    endings[worker] = fit(world, recipe, out);
  });
  job.finish();
  const Ending expected = train({.epochs = 5});
  for (const int victim : {0, 2}) CHECK(has(endings[victim].outcome, "killed"));
  for (const int survivor : {1, 3}) check_same(with_files(endings[survivor], out), expected);
}

TEST_CASE("a reproducible run ends the same when a slow worker's share shrinks") {
  constexpr int even_share = 4;
  struct Result {
    std::int64_t steps;
    Floats state;
    int small_shares;
  };
  // It goes on until the Trainer has reacted, however long that takes.
  const auto train_with = [](int workers, std::int64_t steps) {
    return results_on_cpus(workers, [&](gw::Communicator& world) {
      const bool is_slow = world.rank() == 1;
      Normed model;
      int share = 0;
      int small_shares = 0;
      const auto loss = [&](const gw::Batch& part) {
        if (is_slow) std::this_thread::sleep_for(std::chrono::milliseconds{10});
        ++share;
        return loss_of(model)(part);
      };
      gw::Trainer trainer(world, model, loss, gw::SGD{.lr = 0.01},
                          {.micro_batch = 3, .threads = 1, .reproducible = true, .balance = true});
      const auto on_step = [&](const gw::StepResult&) {
        if (is_slow && std::exchange(share, 0) < even_share && ++small_shares == 10) trainer.request_stop();
      };
      constexpr std::int64_t batch = 3 * 3 * even_share;
      trainer.fit(Augmented(samples(30 * batch)), {.batch = batch, .steps = steps, .on_step = on_step});
      return Result{trainer.steps(), state_of(model), small_shares};
    });
  };
  const CapturedLog log;
  const Result slow = train_with(3, 2000)[1];
  CHECK(slow.small_shares >= 10);
  CHECK(bits_of(slow.state) == bits_of(train_with(1, slow.steps)[0].state));
}

TEST_CASE("a resume that would change a reproducible run's bits is refused") {
  const Scratch out;
  const gw::Schedule cosine{.decay = gw::Schedule::Decay::cosine};
  const Ending first = train({.schedule = cosine}, out);
  const auto refusal = [&](Recipe recipe, std::int64_t warmup_steps = 0) {
    recipe.epochs = 2;
    recipe.schedule = {.warmup_steps = warmup_steps, .decay = cosine.decay};
    const Ending ending = train(recipe, out);
    CHECK((ending.model == first.model));
    CHECK(ending.metrics == first.metrics);
    return ending.outcome;
  };
  Task halved = tiny;
  halved.micro_batch = 2;
  CHECK(has(refusal({.task = halved}), "the reproducible run had micro_batch 4 and now has micro_batch 2."));
  CHECK(has(refusal({.precision = gw::Precision::bf16}),
            "had the precision fp32 and now has the precision bf16."));
  CHECK(has(refusal({.optimizer = gw::AdamW{.lr = 0.02}}), "and now has AdamW(lr 0.02,"));
  CHECK(has(refusal({.clip_norm = 0.55}), "had clip_norm 0.5 and now has clip_norm 0.55."));
  CHECK(has(refusal({}, 1), "and now has a schedule with warmup_steps 1,"));
  CHECK(has(refusal({.reproducible = false}), "the run was reproducible and now is not"));
  CHECK(has(refusal({.workers = 2, .batch = 8}), "the batch was 20 and is now 8"));
  CHECK(has(refusal({.workers = 2}), "was to reach zero at step 2 and would now at step 4"));

  const Scratch ordinary;
  train({.reproducible = false}, ordinary);
  CHECK(has(train({.epochs = 2}, ordinary).outcome, "the run was not reproducible and now is"));
}

TEST_CASE("a reproducible run whose schedule does not depend on its length can be extended") {
  const gw::Schedule schedule =
      GENERATE(gw::Schedule{}, gw::Schedule{.decay = gw::Schedule::Decay::cosine, .total_steps = 9});
  const Scratch out;
  train({.schedule = schedule}, out);
  check_same(train({.workers = 2, .schedule = schedule, .epochs = 3}, out),
             train({.schedule = schedule, .epochs = 3}));
}

TEST_CASE("a reproducible run on a stream is the same for any workers") {
  const auto train_with = [](int workers) {
    const auto rank_main = [](gw::Communicator& world) {
      Classifier model(0.3F);
      gw::Trainer trainer(world, model, loss_of(model), gw::AdamW{.lr = 0.05},
                          {.micro_batch = 3, .threads = 1, .reproducible = true});
      const gw::FitResult result = trainer.fit(Chunked(), {.epochs = 2, .batch = 14});
      return std::tuple(result.steps, result.loss, trainer.evaluate(Chunked()).loss,
                        bits_of(weights_of(model)));
    };
    return results_on_cpus(workers, rank_main).back();
  };
  const auto expected = train_with(1);
  CHECK(std::get<0>(expected) == 12);
  for (const int workers : {2, 6}) CHECK((train_with(workers) == expected));
}

TEST_CASE("a reproducible evaluation is the same for any workers, even if the loss draws noise") {
  const auto evaluate_with = [](int workers) {
    return results_on_cpus(
               workers,
               [](gw::Communicator& world) {
                 Classifier model;
                 const auto loss = [&](const gw::Batch& part) {
                   return loss_of(model)(
                       {{"x", part["x"] + gw::Tensor::normal(part["x"].shape())}, {"y", part["y"]}});
                 };
                 gw::Trainer trainer(world, model, loss, gw::SGD{},
                                     {.micro_batch = 3, .threads = 1, .reproducible = true});
                 const gw::Evaluation result =
                     trainer.evaluate(gw::MemoryDataset(samples(50)), {.batch = 14});
                 return std::tuple(result.samples, result.loss, result.metrics);
               })
        .back();
  };
  const auto expected = evaluate_with(1);
  CHECK(std::get<0>(expected) == 50);
  for (const int workers : {3, 6}) CHECK((evaluate_with(workers) == expected));
}

TEST_CASE("options that cannot be reproduced are refused with the reason") {
  const auto refusal = [](gw::TrainerOptions options, bool has_table = false) {
    options.reproducible = true;
    return results_on_cpus(2, [&](gw::Communicator& world) {
      gw::Sequential model;
      model.append<gw::Linear>(5, 3);
      if (has_table) model.append<gw::EmbeddingBag>(gw::SparseOptions{.width = 1});
      return outcome_of([&] { gw::Trainer(world, model, loss_of(model), gw::SGD{}, options); });
    })[1];
  };
  CHECK(has(refusal({.compression = gw::Compression::bf16}), "cannot have compression, since"));
  CHECK(has(refusal({.strategy = gw::Strategy::ps, .staleness = 1}), "cannot have staleness, since"));
  CHECK(has(refusal({.strategy = gw::Strategy::ps}), "cannot have the strategy ps, since"));
  CHECK(has(refusal({.sync_batch_norm = true}), "cannot have sync_batch_norm, since"));
  CHECK(has(refusal({.device = gw::Device::cuda(0)}), "cannot have a GPU as its device, since"));
  CHECK(has(refusal({}, true), "cannot have the table '1.weight', since"));
}

TEST_CASE("steps of a loop of your own are the same for any runs of whole micro-batches") {
  const auto train_on = [](const std::vector<Shares>& steps) {
    return results_on_cpus(static_cast<int>(steps[0].size()), [&](gw::Communicator& world) {
      Classifier model(0.3F);
      gw::Trainer trainer(world, model, loss_of(model), gw::AdamW{.lr = 0.05},
                          {.micro_batch = 2, .threads = 1, .reproducible = true});
      std::vector<double> losses;
      for (const Shares& shares : steps) {
        model.hidden.parameters()[1].tensor.set_requires_grad(losses.size() != 1);
        losses.push_back(trainer.step(share_of(samples(45), shares, world.rank())).loss);
      }
      return std::pair(bits_of(weights_of(model)), losses);
    });
  };
  const auto expected = train_on({{45}, {45}, {45}, {45}, {45}})[0];
  for (const auto& result :
       train_on({{16, 16, 12, 1}, {2, 28, 0, 15}, {0, 0, 45, 0}, {6, 2, 37, 0}, {14, 10, 10, 11}}))
    CHECK(result == expected);
}

TEST_CASE("a share that ends inside a micro-batch is refused, and training goes on") {
  const auto outcomes = results_on_cpus(3, [](gw::Communicator& world) {
    Classifier model;
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{}, {.threads = 1, .reproducible = true});
    const std::string outcome = outcome_of([&] {
      trainer.step(share_of(samples(80), {40, 0, 32}, world.rank()));
    });
    return std::pair(outcome, trainer.step(share_of(samples(80), {32, 40, 0}, world.rank())));
  });
  for (const auto& [outcome, next] : outcomes) {
    CHECK(outcome.starts_with("InvalidArgument: step: rank 0"));
    CHECK(has(outcome, "has 40 samples, which are not whole micro-batches of 32"));
    CHECK(next.step == 1);
    CHECK(next.samples == 72);
  }
}

TEST_CASE("a loss that throws in a reproducible step leaves no trace") {
  const auto train_with = [](int workers, bool throws) {
    return results_on_cpus(workers, [&](gw::Communicator& world) {
      Normed model;
      int calls = 0;
      const auto loss = [&](const gw::Batch& part) {
        gw::Loss result = loss_of(model)(part);
        if (throws && world.rank() == 1 && ++calls == 2) throw gw::Error("bad luck");
        return result;
      };
      gw::Trainer trainer(world, model, loss, gw::SGD{.lr = 0.1},
                          {.micro_batch = 4, .threads = 1, .reproducible = true});
      const gw::Batch share = share_of(samples(24), Shares(workers, 24 / workers), world.rank());
      const std::string outcome = throws ? outcome_of([&] { trainer.step(share); }) : "";
      trainer.step(share);
      return std::pair(outcome, bits_of(state_of(model)));
    });
  };
  for (const auto& [outcome, state] : train_with(2, true)) {
    CHECK(has(outcome, "bad luck"));
    CHECK(state == train_with(1, false)[0].second);
  }
}

TEST_CASE("gradients are added in the tree's order") {
  const Shares shares = GENERATE(Shares{7}, Shares{1, 5, 1}, Shares{3, 0, 4}, Shares(7, 1));
  const Floats x{1e8F, 3, -1e8F, 5, 0.3F, 1e-3F, 0.7F};
  const float sum = ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + x[6]);
  REQUIRE(sum != std::accumulate(x.begin(), x.end(), 0.0F));
  CHECK(step_pair(x, shares, slope_of_a).weights == Floats{-sum * static_cast<float>(1.0 / 7), 0});
}

TEST_CASE("micro-batches without weight, or without a parameter, add nothing to it") {
  const Shares shares = GENERATE(Shares{6}, Shares{1, 2, 3}, Shares{5, 1});
  const auto loss = [](const Pair& model, const gw::Tensor& x) {
    const auto value = x.item();
    gw::Loss result = value == 0 ? gw::mean(model.a / x) : gw::mean((value > 0 ? model.a : model.b) * x);
    result.weight = value == 0 ? 0 : 1;
    if (value < 0) result.metrics["negative"] = x;
    return result;
  };
  const auto [result, weights] = step_pair({0, 4, -8, 0, 12, -16}, shares, loss);
  CHECK(!result.skipped);
  CHECK(weights == Floats{-4, 6});
  CHECK(result.metrics.at("negative") == -12);
}

TEST_CASE("whether a reproducible step is skipped does not depend on the shares") {
  const Shares shares = GENERATE(Shares{4}, Shares{1, 3}, Shares{2, 2});
  const CapturedLog log;
  // The first one's square overflows, but the sum's does not.
  const PairStep cancelled = step_pair({1e30F, -1e30F, 1, 3}, shares, slope_of_a);
  CHECK(!cancelled.result.skipped);
  CHECK(cancelled.weights == Floats{-1, 0});
  // And the other way round.
  for (const float last : {1e19F, std::numeric_limits<float>::infinity(), std::nanf("")}) {
    const PairStep overflowed = step_pair({1e19F, 0, 0, last}, shares, slope_of_a);
    CHECK(overflowed.result.skipped);
    CHECK(overflowed.weights == Floats{0, 0});
  }
  CHECK(has(log.text(), "step 1 is skipped: the gradient of 'a' is not finite"));
}

TEST_CASE("running statistics move once a step, by the mean of the micro-batches") {
  const Shares shares = GENERATE(Shares{6}, Shares{2, 0, 4});
  const auto results = results_on_cpus(static_cast<int>(shares.size()), [&](gw::Communicator& world) {
    gw::BatchNorm model(1);
    gw::Trainer trainer(world, model, [&](const gw::Batch& part) { return gw::mean(model(part["x"])); },
                        gw::SGD{}, {.micro_batch = 2, .threads = 1, .reproducible = true});
    const gw::Batch batch{{"x", gw::Tensor::copy_of(Floats{1, 3, 10, 14, 10, 14}, {6, 1})}};
    trainer.step(share_of(batch, shares, world.rank()));
    return buffers_of(model);
  });
  // The means are 2, 12 and 12, and the variances 2, 8 and 8.
  for (const Floats& buffers : results) CHECK(distance(buffers, {0.1F * 26 / 3, 0.9F + 0.1F * 6, 1}) < 1e-6);
}

TEST_CASE("a gradient that is exchanged in several chunks is summed whole") {
  const auto weights_with = [](const Shares& shares) {
    return results_on_cpus(static_cast<int>(shares.size()),
                           [&](gw::Communicator& world) {
                             gw::Linear model(5, 450'001);
                             gw::Trainer(world, model, loss_of(model), gw::SGD{.lr = 1e4},
                                         {.micro_batch = 1, .threads = 1, .reproducible = true})
                                 .step(share_of(samples(5), shares, world.rank()));
                             return bits_of(weights_of(model));
                           })
        .back();
  };
  CHECK((weights_with({1, 3, 1}) == weights_with({5})));
}
