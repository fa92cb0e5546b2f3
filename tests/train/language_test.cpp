// What a language model asks of the Trainer: masked tokens, tied weights, recomputation and bf16.

#include <algorithm>

#include "support/catch.hpp"
#include "train/jobs.hpp"

namespace {

using Floats = std::vector<float>;
constexpr std::int64_t ignored = -100;
constexpr std::int64_t length = 6;
constexpr std::int64_t vocabulary = 11;

/// Nine samples, with from none to all of their labels. Samples 3 to 5 and 7 have none.
gw::Batch texts() {
  std::vector<std::int64_t> tokens;
  std::vector<std::int64_t> labels;
  for (const std::int64_t unmasked : {6, 1, 4, 0, 0, 0, 2, 0, 5}) {
    for (std::int64_t place = 0; place < length; ++place) {
      tokens.push_back(std::ssize(tokens) * 7 % vocabulary);
      labels.push_back(place < unmasked ? (tokens.back() + 1) % vocabulary : ignored);
    }
  }
  return {{"x", gw::Tensor::copy_of(tokens, {9, length})}, {"y", gw::Tensor::copy_of(labels, {9, length})}};
}

struct Outcome {
  Floats weights;
  gw::Evaluation evaluation;
};

Outcome train(gw::Communicator& world, bool recompute, const gw::TrainerOptions& options) {
  const auto model = gw::make_gpt({.vocabulary = vocabulary,
                                   .length = length,
                                   .width = 8,
                                   .heads = 2,
                                   .layers = 2,
                                   .recompute = recompute});
  const auto loss = [&](const gw::Batch& batch) {
    const gw::Tensor labels = gw::reshape(batch["y"], {batch.size() * length});
    const gw::Tensor logits = gw::reshape((*model)(batch["x"]), {batch.size() * length, vocabulary});
    gw::Loss result = gw::cross_entropy(logits, labels, {.ignore_index = ignored});
    result.metrics["accuracy"] = gw::accuracy(logits, labels, {.ignore_index = ignored});
    result.weight =
        std::ranges::count_if(labels.to_vector<std::int64_t>(), [](auto y) { return y != ignored; });
    return result;
  };
  gw::Trainer trainer(world, *model, loss, gw::SGD{.lr = 0.02}, options);
  const std::int64_t each = 9 / world.size();
  for (int step = 0; step < 3; ++step)
    trainer.step(texts().slice(each * world.rank(), each * (world.rank() + 1)));
  return {weights_of(*model), trainer.evaluate(gw::MemoryDataset(texts()))};
}

}  // namespace

TEST_CASE("masked tokens, tied weights and recomputation give the model of one worker") {
  const bool recompute = GENERATE(false, true);
  const std::int64_t micro_batch = recompute ? 1 : 2;
  const gw::Strategy strategy = GENERATE(gw::Strategy::allreduce, gw::Strategy::sharded);
  const auto results = results_of_ranks(3, [&](gw::Communicator& world) {
    return train(world, recompute,
                 {.micro_batch = micro_batch, .threads = 1, .strategy = strategy, .bucket_bytes = 1});
  });
  gw::Communicator world = alone();
  const Outcome expected = train(world, false, {.threads = 1});
  for (const auto& [weights, evaluation] : results) {
    CHECK(distance(weights, expected.weights) < 1e-5);
    CHECK(evaluation.loss == Approx(expected.evaluation.loss));
    CHECK(evaluation.metrics.at("accuracy") == Approx(expected.evaluation.metrics.at("accuracy")));
  }
}

TEST_CASE("steps, evaluation and a Predictor multiply in their own precision") {
  const gw::Precision precision = GENERATE(gw::Precision::fp32, gw::Precision::bf16);
  gw::Communicator world = alone();
  gw::Linear model(256, 256);
  const gw::Batch batch{{"x", gw::Tensor::normal({64, 256})}};
  const auto product_in = [&](gw::Precision wanted) {
    gw::set_precision(wanted);
    const Floats product = model(batch["x"]).to_vector();
    gw::set_precision(gw::Precision::fp32);
    return product;
  };
  const Floats expected = product_in(precision);
  const double gap = distance(product_in(gw::Precision::fp32), product_in(gw::Precision::bf16));
  CHECK((gap > 1e-3) == gw::has_bf16());

  CHECK(distance(gw::Predictor(model, {.precision = precision}).predict(batch["x"]).to_vector(), expected) <
        1e-5);
  std::vector<Floats> products;
  const auto loss = [&](const gw::Batch& part) {
    const gw::Tensor product = model(part["x"]);
    products.push_back(product.to_vector());
    return gw::mean(product);
  };
  gw::Trainer trainer(world, model, loss, gw::SGD{}, {.precision = precision});
  trainer.evaluate(gw::MemoryDataset(batch));
  trainer.step(batch);
  REQUIRE(products.size() == 2);
  for (const Floats& product : products) CHECK(distance(product, expected) < 1e-5);
}
