// One rank of tests/process/test_train_field_cases.py: `train_worker PLAN.json` follows the plan in a loop of
// its own and prints what happened as JSON.
//
// The model is y = x.w, and a batch may ask for a further term x.extra. A plan has "batches": for each rank a
// list of {"x", "y", "extra"}; or "test": one such batch to evaluate. In a job with servers the strategy is
// ps.

#include <nlohmann/json.hpp>

#include <fstream>
#include <iostream>
#include <limits>

#include <gradwire/gradwire.hpp>

namespace {

namespace gw = gradwire;
using Json = nlohmann::json;

struct Regression : gw::Module {
  gw::Tensor w = add_parameter("w", gw::Tensor::full({1, 2}, 0.5F));
  gw::Tensor extra = add_parameter("extra", gw::Tensor::full({1, 2}, -0.25F));

  [[nodiscard]] gw::Loss loss(const gw::Batch& batch) const {
    gw::Tensor prediction = gw::linear(batch["x"], w);
    if (batch.contains("extra")) prediction = prediction + gw::linear(batch["x"], extra);
    gw::Loss loss = gw::mse_loss(prediction, batch["y"]);
    loss.metrics["error"] = gw::mean(gw::abs(prediction - batch["y"]));
    return loss;
  }
};

/// A null is NaN.
gw::Tensor matrix_from(const Json& rows) {
  std::vector<float> values;
  for (const Json& row : rows) {
    for (const Json& value : row) {
      values.push_back(value.is_null() ? std::numeric_limits<float>::quiet_NaN() : value.get<float>());
    }
  }
  return gw::Tensor::copy_of(values, {std::ssize(rows), std::ssize(rows.at(0))});
}

gw::Batch batch_from(const Json& json) {
  gw::Batch batch{{"x", matrix_from(json.at("x"))}, {"y", matrix_from(json.at("y"))}};
  if (json.value("extra", false)) batch.add("extra", batch["y"]);
  return batch;
}

void follow(const Json& plan, gw::Communicator& world, gw::Trainer& trainer, Json& report) {
  if (plan.contains("test")) {
    const gw::Evaluation test = trainer.evaluate(gw::MemoryDataset(batch_from(plan["test"])), {.batch = 4});
    report["test"] = {{"samples", test.samples}, {"loss", test.loss}, {"metrics", test.metrics}};
    return;
  }
  const Json& batches = plan.at("batches").at(world.rank());
  for (std::size_t index = 0;; ++index) {
    const gw::StepResult step =
        trainer.step(index < batches.size() ? batch_from(batches[index]) : gw::Batch{});
    if (step.samples == 0) return;
    report["steps"].push_back({{"samples", step.samples},
                               {"loss", step.loss},
                               {"metrics", step.metrics},
                               {"skipped", step.skipped}});
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const Json plan = Json::parse(std::ifstream(argv[1]));
  gw::Communicator world = gw::Communicator::connect();
  if (world.role() == gw::Role::server) return gw::serve(world);
  Regression model;
  gw::Trainer trainer(world, model, [&](const gw::Batch& batch) { return model.loss(batch); },
                      gw::AdamW{.lr = 0.1, .eps = 1, .weight_decay = 0.1},
                      {.max_skipped_steps = 3,
                       .strategy = world.servers() > 0 ? gw::Strategy::ps : gw::Strategy::allreduce,
                       .bucket_bytes = 1});
  Json report;
  try {
    follow(plan, world, trainer, report);
  } catch (const gw::Error& error) {
    report["error"] = error.what();
  }
  report["w"] = model.w.to_vector();
  report["extra"] = model.extra.to_vector();
  std::cout << report << '\n';
}
