// One process of tests/process/test_train_bags.py: `bag_worker PLAN.json` trains a bag under a linear layer,
// and prints the weights before and after as JSON.
//
// A plan has "batches", each of "keys", "weights" and "y", which the workers share out and go through until
// "steps". The keys in "watched" are those whose rows are printed.

#include <nlohmann/json.hpp>

#include <fstream>
#include <iostream>

#include <gradwire/gradwire.hpp>

namespace {

namespace gw = gradwire;
using Json = nlohmann::json;

gw::SparseOptimizer optimizer_named(const std::string& name, double lr) {
  if (name == "sgd") return gw::SGD{.lr = lr};
  if (name == "adagrad") return gw::Adagrad{.lr = lr};
  return gw::Adam{.lr = lr};
}

template <class T>
gw::Tensor matrix_from(const Json& rows) {
  std::vector<T> values;
  for (const Json& row : rows) values.insert(values.end(), row.begin(), row.end());
  return gw::Tensor::copy_of(values, {std::ssize(rows), std::ssize(rows.at(0))});
}

struct Model : gw::Module {
  explicit Model(const Json& plan)
      : bag(add<gw::EmbeddingBag>(
            "bag",
            gw::SparseOptions{
                .width = 4, .optimizer = optimizer_named(plan.at("optimizer"), 0.05), .initial_range = 0.5},
            plan.at("pooling") == "mean" ? gw::Pooling::mean : gw::Pooling::sum)),
        is_weighted(plan.at("pooling") == "weighted") {}

  [[nodiscard]] gw::Loss loss(const gw::Batch& batch) const {
    const gw::Tensor pooled = is_weighted ? bag(batch["keys"], batch["weights"]) : bag(batch["keys"]);
    return gw::mse_loss(head(gw::tanh(pooled)), batch["y"]);
  }

  [[nodiscard]] Json state(const gw::Tensor& keys) const {
    Json state{{"bag.weight", bag(keys).to_vector()}};
    for (const auto& [name, tensor] : parameters()) state[name] = tensor.to_vector();
    return state;
  }

  gw::EmbeddingBag& bag;
  gw::Linear& head = add<gw::Linear>("head", 4, 1);
  bool is_weighted;
};

gw::Batch share_of(const Json& json, const gw::Communicator& world) {
  const gw::Batch batch{{"keys", matrix_from<std::int64_t>(json.at("keys"))},
                        {"weights", matrix_from<float>(json.at("weights"))},
                        {"y", matrix_from<float>(json.at("y"))}};
  return batch.slice(batch.size() * world.rank() / world.size(),
                     batch.size() * (world.rank() + 1) / world.size());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  gw::Communicator world = gw::Communicator::connect();
  if (world.role() == gw::Role::server) return gw::serve(world);

  const Json plan = Json::parse(std::ifstream(argv[1]));
  gw::set_seed(0);
  Model model(plan);
  const bool saves = plan.contains("out");
  gw::Trainer trainer(world, model, [&](const gw::Batch& batch) { return model.loss(batch); },
                      gw::SGD{.lr = 0.1},
                      {.out = plan.value("out", ""),
                       .resume = saves,
                       .checkpoint_every = saves ? 1 : 0,
                       .schedule = {.warmup_steps = 3},
                       .clip_norm = plan.at("clip_norm"),
                       .strategy = plan.at("strategy") == "ps" ? gw::Strategy::ps : gw::Strategy::allreduce});
  const gw::Tensor watched = matrix_from<std::int64_t>(plan.at("watched"));
  Json report{{"first_step", trainer.steps()}, {"before", model.state(watched)}};
  const Json& batches = plan.at("batches");
  while (trainer.steps() < plan.at("steps"))
    trainer.step(share_of(batches[trainer.steps() % batches.size()], world));
  report["after"] = model.state(watched);
  std::cout << report << '\n';
}
