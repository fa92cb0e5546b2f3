// Two workers and a server.

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>

#include <gradwire/gradwire.hpp>

#include "check.hpp"

namespace gw = gradwire;
using gw::Tensor;

namespace {

/// Four samples of y = 2x. From w = 0, a step of plain SGD at the rate 0.1 on all of them gives w = 1.
gw::Batch samples() {
  const Tensor x = Tensor::copy_of({1.F, -1.F, 2.F, -2.F}, {4});
  return {{"x", x}, {"y", x * 2}};
}

struct Line : gw::Module {
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return x * w; }

  Tensor w = add_parameter("w", Tensor::zeros({1}));
  gw::LossFunction loss = [this](const gw::Batch& batch) {
    gw::Loss result = gw::mse_loss(forward(batch["x"]), batch["y"]);
    result.weight = static_cast<double>(batch.size());
    result.metrics["same"] = result.mean.detach();
    result.predictions = gw::Predictions{.scores = batch["x"], .labels = batch["y"] > 0};
    return result;
  };
};

struct OwnDataset : gw::Dataset {
  [[nodiscard]] std::int64_t size() const override { return inner.size(); }
  [[nodiscard]] gw::Batch get(std::span<const std::int64_t> indices) const override {
    return inner.get(indices);
  }

  gw::MemoryDataset inner{samples()};
};

struct OwnStream : gw::DataStream {
  struct OneChunk : Reader {
    std::unique_ptr<gw::Dataset> next() override { return std::move(chunk); }
    [[nodiscard]] std::uint64_t checksum() const override { return 4; }

    std::unique_ptr<gw::Dataset> chunk = std::make_unique<OwnDataset>();
  };

  [[nodiscard]] std::unique_ptr<Reader> open(const Pass& pass) const override {
    CHECK(pass.batch > 0 && pass.epoch.value_or(0) >= 0);
    return std::make_unique<OneChunk>();
  }
  [[nodiscard]] std::string signature() const override { return "four samples"; }
};

void batches() {
  gw::Batch batch = samples().slice(1, 3).to(gw::Device::cpu());
  batch.add("z", batch["x"]);
  const gw::Batch::Field& last = batch.fields().back();
  CHECK(batch.size() == 2 && batch.contains("y") && last.name == "z" &&
        near(last.tensor.to_vector(), {-1, 2}));
  const gw::DataSplits parts = gw::split_dataset(std::make_shared<OwnDataset>(), 0.25, 7);
  CHECK(parts.train->size() == 3 && parts.test->size() == 1);
  CHECK(OwnStream().open(gw::DataStream::Pass{.batch = 4, .epoch = 0})->next()->size() == 4);
}

void optimizers() {
  const gw::Optimizer dense =
      gw::AdamW{.lr = 0.5, .beta1 = 0.9, .beta2 = 0.99, .eps = 1e-8, .weight_decay = 0};
  CHECK(dense.lr() == 0.5 && dense.get_if<gw::AdamW>()->beta2 == 0.99 && dense.get_if<gw::SGD>() == nullptr);
  const std::array<gw::SparseOptimizer, 3> sparse{
      gw::Adagrad{.lr = 1, .initial_accumulator = 0, .eps = 1e-10},
      gw::Adam{.lr = 2, .beta1 = 0.9, .beta2 = 0.99, .eps = 1e-8},
      gw::FTRL{.lr = 3, .beta = 1, .l1 = 0.5, .l2 = 0}};
  CHECK(sparse[1].lr() == 2 && sparse[2].get_if<gw::FTRL>()->l1 == 0.5);
}

void check_usage(const gw::Usage& usage) {
  const gw::WorkerUsage& second = usage.workers.at(1);
  CHECK(second.rank == 1 && !second.host.empty() && second.device == "cpu" && !second.transport.empty());
  CHECK(second.samples > 0 && second.seconds > 0 && second.data + second.compute + second.waiting < 1.01);
  using enum gw::Bottleneck;
  CHECK(usage.bottleneck == unknown && !usage.verdict.empty());
  for (const gw::Bottleneck other : {compute, loader, slow_worker, network, one_host})
    CHECK(other != unknown);
}

void whole_run(gw::Communicator& world) {
  const gw::DeviceChoice choice = gw::choose_device(world, "cpu");
  CHECK(choice.why_cpu.empty());
  Line model;
  gw::Trainer trainer{
      world, model, model.loss, gw::SGD{.lr = 0.1, .momentum = 0, .weight_decay = 0, .nesterov = false},
      gw::TrainerOptions{
          .out = "run",
          .resume = false,
          .checkpoint_every = 1,
          .kept_checkpoints = 1,
          .config = R"({"model": "line"})",
          .schedule = gw::Schedule{.warmup_steps = 0, .decay = gw::Schedule::Decay::none, .total_steps = 2},
          .clip_norm = 100,
          .micro_batch = 1,
          .seed = 1,
          .max_skipped_steps = 3,
          .sync_batch_norm = false,
          .threads = 1,
          .device = choice.device,
          .precision = gw::Precision::fp32,
          .tf32 = false,
          .strategy = gw::Strategy::allreduce,
          .staleness = 0,
          .compression = gw::Compression::none,
          .bucket_bytes = 1024,
          .elastic = false,
          .min_workers = 1,
          .reproducible = false,
          .balance = false,
          .tensorboard = true,
          .trace = "trace.json",
          .trace_steps = 1}};
  std::vector<gw::StepResult> steps;
  std::vector<gw::EpochResult> epochs;
  const auto data = std::make_shared<OwnDataset>();
  const gw::FitResult result =
      trainer.fit(gw::DataSplits{.train = data, .test = data, .input = {}, .classes = 0, .preprocessing = {}},
                  gw::FitOptions{.epochs = 2,
                                 .batch = 4,
                                 .steps = std::nullopt,
                                 .on_step = [&](const gw::StepResult& step) { steps.push_back(step); },
                                 .on_epoch = [&](const gw::EpochResult& epoch) { epochs.push_back(epoch); }});
  const gw::StepResult& first = steps.at(0);
  CHECK(first.step == 1 && first.samples == 4 && near(first.loss, 10) && near(first.metrics.at("same"), 10));
  CHECK(first.lr == 0.1 && near(*first.gradient_norm, 10) && first.last_step == 2);
  CHECK(!first.skipped && !first.stop_requested);
  CHECK(epochs.at(0).epoch == 1 && near(epochs[0].train.loss, 10) && near(epochs[0].test->loss, 2.5));
  CHECK(result.steps == 2 && near(result.loss, 2.5) && near(result.test->loss, 0.625) &&
        result.samples_per_s > 0);
  CHECK(!result.stopped && !result.stop_requested && near(model.w.item(), 1.5));
  check_usage(result.usage);

  const gw::Evaluation means = trainer.evaluate(*data, gw::EvaluateOptions{.batch = 2});
  CHECK(means.samples == 4 && means.metrics.at("auc") == 1 &&
        near(trainer.evaluate(OwnStream()).loss, 0.625));
  CHECK(trainer.steps() == 2 && trainer.threads() == 1 && trainer.device().is_cpu());
  CHECK(!trainer.transport().empty() && trainer.traffic().sent_bytes > 0 && trainer.pushed_bytes() == 0);
  trainer.save();

  Line copy;
  gw::Predictor predictor(copy, gw::PredictorOptions{.device = gw::Device::cpu(),
                                                     .precision = gw::Precision::fp32,
                                                     .micro_batch = 2,
                                                     .threads = 1,
                                                     .tf32 = false});
  CHECK(predictor.update_from(trainer) == 2 && predictor.device().is_cpu());
  CHECK(near(predictor.predict(samples()["x"]).to_vector(), {1.5, -1.5, 3, -3}));
  const gw::PredictFunction error = [&](const gw::Batch& in) {
    return gw::Batch{{"e", in["y"] - copy(in["x"])}};
  };
  CHECK(near(predictor.predict(samples(), error)["e"].to_vector(), {0.5, -0.5, 1, -1}));
}

void scores() {
  Line model;
  double loss = 0;
  const gw::ScoreOptions options{
      .batch = 2,
      .on_score = [&](std::int64_t, const gw::Evaluation& means) { loss = means.loss; },
      .timeout = std::chrono::seconds(60),
      .config = R"({"model": "line"})",
      .threads = 1,
      .device = gw::Device::cpu(),
      .precision = gw::Precision::fp32,
      .interrupted = [] { return false; }};
  CHECK(gw::score_checkpoints("run", model, model.loss, OwnDataset(), options) == 0 && near(loss, 0.625));
  CHECK(gw::score_checkpoints("run", model, model.loss, OwnStream()) == 0);
}

void other_ways(gw::Communicator& world) {
  const auto weight_after = [&](gw::TrainerOptions options, const auto& train) {
    Line model;
    options.threads = 1;
    gw::Trainer trainer{world, model, model.loss, gw::SGD{.lr = 0.1}, options};
    train(trainer);
    return model.w.item();
  };
  const auto fit = [](const auto& data) {
    return [&](gw::Trainer& trainer) { trainer.fit(data, {.batch = 4}); };
  };
  CHECK(near(weight_after({.strategy = gw::Strategy::sharded}, fit(OwnDataset())), 1));
  CHECK(near(weight_after({.strategy = gw::Strategy::ps}, fit(OwnStream())), 1));
  const gw::StreamSplits streams{.train = std::make_shared<OwnStream>(), .test = nullptr};
  CHECK(near(weight_after({.compression = gw::Compression::bf16}, fit(streams)), 1));
  CHECK(near(weight_after({.compression = gw::Compression::int8}, fit(streams)), 1));

  const auto own_loop = [](gw::Trainer& trainer) {
    trainer.request_stop();
    CHECK(trainer.step(samples()).stop_requested);
    check_usage(trainer.usage());
  };
  CHECK(near(weight_after({.schedule = {.decay = gw::Schedule::Decay::cosine, .total_steps = 9}}, own_loop),
             1));
  const auto unhurried = [](gw::Trainer& trainer) {
    trainer.step(samples());
    trainer.synchronize();
  };
  CHECK(weight_after({.strategy = gw::Strategy::ps, .staleness = gw::unbounded_staleness}, unhurried) > 0.5);
}

void dense_table(gw::Communicator& world, gw::ParameterClient& client) {
  Floats weights{10};
  Floats ones{1};
  gw::DenseTable table = client.dense("dense", std::span{weights}, gw::SGD{.lr = 1});
  table.push(std::span{ones}, gw::UpdateOptions{.lr = 0.5, .scale = 2}).wait();
  table.stage(std::span{ones}).wait();
  table.commit();
  table.pull(std::span{weights}).wait();
  CHECK(table.size() == 1 && weights == Floats{6});
  world.barrier();
  if (world.rank() != 0) return;
  table.push_pull(std::span{ones}, std::span{weights}).wait();
  CHECK(weights == Floats{5});
}

void sparse_table(gw::Communicator& world, gw::ParameterClient& client) {
  const gw::SparseOptions options{.width = 1,
                                  .optimizer = gw::SGD{.lr = 1},
                                  .initial_range = 0,
                                  .seed = 0,
                                  .admit_at = 1,
                                  .max_age = 0,
                                  .max_shard_bytes = 0};
  gw::SparseTable table = client.sparse("sparse", options);
  const std::array<std::uint64_t, 1> own{static_cast<std::uint64_t>(world.rank())};
  const gw::SparseTable::Keys keys = own;
  Floats ones{1};
  Floats row{0};
  table.push(keys, std::span{ones}).wait();
  table.push_pull(keys, std::span{ones}, std::span{row}).wait();
  table.stage(keys, std::span{ones}).wait();
  table.commit({.scale = 2});
  table.pull(keys, std::span{row}).wait();
  const gw::SparseCounts counts = table.counts();
  CHECK(row == Floats{-4} && table.steps() == 3 && counts.rows == 2 && counts.candidates == 0 &&
        counts.bytes > 0);
  table.save("table");

  gw::SparseTable loaded = client.sparse("loaded", table.options());
  loaded.load("table");
  gw::EmbeddingBag bag(options, gw::Pooling::sum);
  bag.use(loaded);
  const Tensor bags = Tensor::copy_of<std::int64_t>({0, 1, gw::EmbeddingBag::no_key}, {1, 3});
  CHECK(bag(bags).item() == -8 && bag(bags, Tensor::full({1, 3}, 2)).item() == -16 && bag.counts().rows == 2);
  CHECK(gw::EmbeddingBag(options, gw::Pooling::mean).options().width == 1);
}

}  // namespace

int main() {
  gw::Communicator world = gw::Communicator::connect();
  if (world.role() == gw::Role::server) return gw::serve(world);
  gw::set_threads(1);
  batches();
  optimizers();
  whole_run(world);
  if (world.rank() == 0) scores();
  other_ways(world);

  gw::ParameterClient client(world);
  dense_table(world, client);
  sparse_table(world, client);
  CHECK(client.traffic().sent_bytes > 0);
  client.close();
}
