// Residual networks and a GPT on GPUs, against one rank on the CPU in float32.

#include <cmath>
#include <cstdlib>
#include <future>

#include "cuda/train/own_stream.hpp"
#include "support/catch.hpp"
#include "train/jobs.hpp"

namespace {

using gw::Precision;
using gw::Strategy;
using gw::Tensor;
using Floats = std::vector<float>;

/// A ResNet's stem, one block with a shortcut that shrinks, and its head, for pictures of 16 x 16.
struct SmallResNet : gw::Module {
  [[nodiscard]] Tensor forward(const Tensor& pictures) const override {
    const Tensor x = gw::max_pool2d(stem_norm.forward_relu(stem(pictures)), 3, {2, 1});
    const Tensor y = second_norm.forward_relu(second(first_norm.forward_relu(first(x))), shortcut(x));
    return head(gw::flatten(gw::avg_pool2d(y, 2)));
  }

  gw::Conv2d& stem = add<gw::Conv2d>("stem", 3, 8, 7, gw::ConvOptions{2, 3}, gw::Bias::no);
  gw::BatchNorm& stem_norm = add<gw::BatchNorm>("stem_norm", 8);
  gw::Conv2d& first = add<gw::Conv2d>("first", 8, 16, 3, gw::ConvOptions{2, 1}, gw::Bias::no);
  gw::BatchNorm& first_norm = add<gw::BatchNorm>("first_norm", 16);
  gw::Conv2d& second = add<gw::Conv2d>("second", 16, 16, 3, gw::ConvOptions{1, 1}, gw::Bias::no);
  gw::BatchNorm& second_norm = add<gw::BatchNorm>("second_norm", 16);
  gw::Conv2d& shortcut = add<gw::Conv2d>("shortcut", 8, 16, 1, gw::ConvOptions{2, 0});
  gw::Linear& head = add<gw::Linear>("head", 16, 10);
};

struct Task {
  std::function<std::unique_ptr<gw::Module>()> make_model;
  gw::Batch samples;
  gw::FitOptions course;
};

Tensor integers(const gw::Shape& shape, float limit) {
  return gw::cast(Tensor::uniform(shape, 0, limit), gw::DType::int64);
}

gw::Batch pictures(std::int64_t count, std::int64_t side) {
  gw::set_seed(1);
  return {{"x", Tensor::normal({count, 3, side, side})}, {"y", integers({count}, 10)}};
}

/// The last batch of an epoch leaves one of two ranks without a sample.
Task small_resnet() {
  return {[] { return std::make_unique<SmallResNet>(); }, pictures(17, 16), {.batch = 16, .steps = 3}};
}

Task small_gpt() {
  const auto make = [] {
    return gw::make_gpt({.vocabulary = 37,
                         .length = 66,
                         .width = 32,
                         .heads = 2,
                         .layers = 2,
                         .embedding_dropout = 0.1F,
                         .attention_dropout = 0.1F,
                         .residual_dropout = 0.1F,
                         .recompute = true});
  };
  gw::set_seed(1);
  return {make, {{"x", integers({5, 66}, 37)}, {"y", integers({5, 66}, 37)}}, {.batch = 2, .steps = 3}};
}

Floats buffers_of(const gw::Module& model) {
  Floats all;
  for (const auto& [name, buffer] : model.buffers()) {
    for (const float value : gw::cast(buffer, gw::DType::float32).to_vector()) all.push_back(value);
  }
  return all;
}

double gap(const Floats& a, const Floats& b) {
  double squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i) squares += std::pow(a[i] - b.at(i), 2);
  return std::sqrt(squares);
}

struct Trained {
  /// As a share of the way that the other's weights have gone.
  [[nodiscard]] double weights_off(const Trained& other) const {
    return gap(last, other.last) / gap(other.first, other.last);
  }

  Floats first;
  Floats last;
  Floats buffers;
  double loss = 0;
  /// From a Predictor that has taken the Trainer's weights, on a thread and a stream of its own.
  Floats predictions;
};

Trained train(gw::Communicator& world, const Task& task, gw::Device device,
              Precision precision = Precision::fp32, Strategy strategy = Strategy::allreduce) {
  gw::set_seed(world.rank());
  const auto model = task.make_model();
  const auto second_model = task.make_model();
  Trained trained{.first = weights_of(*model)};
  const auto own_stream = [&] { return device.is_cpu() ? nullptr : std::make_unique<OwnStream>(device); };
  const auto stream = own_stream();
  const auto loss = [&](const gw::Batch& batch) {
    const Tensor logits = (*model)(batch["x"]);
    return gw::cross_entropy(gw::reshape(logits, {-1, logits.shape()[-1]}), gw::flatten(batch["y"], 0));
  };
  gw::Trainer trainer{world,
                      *model,
                      loss,
                      gw::SGD{.lr = 0.01, .momentum = 0.9},
                      {.clip_norm = 1,
                       .sync_batch_norm = true,
                       .threads = 1,
                       .device = device,
                       .precision = precision,
                       .tf32 = false,
                       .strategy = strategy,
                       .bucket_bytes = 4096}};
  trained.loss = trainer.fit(gw::MemoryDataset(task.samples), task.course).loss;

  const auto predict = [&] {
    const auto other_stream = own_stream();
    gw::Predictor predictor(*second_model,
                            {.device = device, .precision = precision, .micro_batch = 4, .tf32 = false});
    predictor.update_from(trainer);
    return predictor.predict(task.samples["x"]).to_vector();
  };
  trained.predictions = std::async(std::launch::async, predict).get();
  trained.last = weights_of(*model);
  trained.buffers = buffers_of(*model);
  return trained;
}

Trained train_alone(const Task& task, gw::Device device, Precision precision = Precision::fp32) {
  gw::Communicator world = alone();
  return train(world, task, device, precision);
}

TEST_CASE("two ranks train a residual network and a GPT to the CPU's weights, buffers and predictions") {
  const bool is_gpt = GENERATE(false, true);
  const auto [backend, strategy, precision] =
      GENERATE(table<std::string, Strategy, Precision>({{"engine", Strategy::sharded, Precision::fp32},
                                                        {"nccl", Strategy::sharded, Precision::fp32},
                                                        {"engine", Strategy::allreduce, Precision::bf16}}));
  CAPTURE(is_gpt, backend, strategy, precision);
  if (backend == "nccl" && gw::list_gpus().size() < 2) {
    WARN("skipped: NCCL needs a GPU for each rank");
    return;
  }
  const Task task = is_gpt ? small_gpt() : small_resnet();
  const Trained expected = train_alone(task, gw::Device::cpu());
  std::array<Trained, 2> ranks;
  const auto rank_main = [&, strategy = strategy, precision = precision](gw::Communicator& world) {
    ranks.at(world.rank()) = train(world, task, gw::choose_device(world, "cuda").device, precision, strategy);
  };
  gw::testing::run_ranks(2, rank_main, {.gpu = {.backend = backend}});

  const bool rounds = precision == Precision::bf16 && gw::has_bf16(gw::Device::cuda());
  const double tolerance = rounds ? 0.02 : 1e-4;
  CHECK((ranks[0].last == ranks[1].last && ranks[0].buffers == ranks[1].buffers));
  // Where rounding tips a ReLU over, a whole term of the gradient comes or goes.
  CHECK(ranks[0].weights_off(expected) < (rounds && is_gpt ? tolerance : 15 * tolerance));
  if (rounds) CHECK(ranks[0].weights_off(expected) > 1e-3);
  CHECK(ranks[0].loss == Approx(expected.loss).epsilon(tolerance));
  CHECK(distance(ranks[0].buffers, expected.buffers) < tolerance);
  CHECK(distance(ranks[1].predictions, expected.predictions) < tolerance);
}

TEST_CASE("a step of resnet18 follows the CPU's") {
  if (const char* const is_long = std::getenv("GW_TEST_LONG");
      is_long == nullptr || is_long != std::string("1")) {
    WARN("skipped: this needs GW_TEST_LONG=1");
    return;
  }
  const Task task{[] {
                    return gw::make_model("resnet18", {.input = {3, 48, 48}});
                  },
                  pictures(4, 48),
                  {.batch = 4, .steps = 1}};
  const Trained expected = train_alone(task, gw::Device::cpu());
  for (const auto& [precision, tolerance] : {std::pair{Precision::fp32, 0.02}, {Precision::bf16, 0.5}}) {
    CAPTURE(precision);
    const Trained found = train_alone(task, gw::Device::cuda(), precision);
    CHECK(found.weights_off(expected) < tolerance);
    CHECK(found.loss == Approx(expected.loss).epsilon(tolerance / 20));
    CHECK(distance(found.buffers, expected.buffers) < tolerance / 10);
  }
}

}  // namespace
