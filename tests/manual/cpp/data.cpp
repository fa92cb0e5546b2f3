#include "harness.hpp"

EXAMPLE(table, 1) {
#include "csv.md"
  assert(batch.size() == 200);
}

EXAMPLE(training_on_a_table, 2) {
  gw::Communicator world = gw::Communicator::connect();
#include "tabular.md#in-a-program"
  if (world.rank() == 0) assert(gw::load_model("run", gw::read_model_config("run")));
}

EXAMPLE(click_model, 1) {
  gw::Communicator world = gw::Communicator::connect();
#include "recommenders.md#from-c"
  assert(std::filesystem::exists("run/tables/embedding.weight"));
}

EXAMPLE(click_log_with_auc, 2) {
  gw::Communicator world = gw::Communicator::connect();
  gw::Linear model(13, 1);
  const auto loss_with_scores = [&](const gw::Batch& batch) {
    const gw::Tensor logits = gw::reshape(model(batch["x"]), {-1});
    const gw::Tensor mean_log_loss = gw::binary_cross_entropy_with_logits(logits, batch["y"]);
#include "data.md#auc"
    return loss;
  };
  gw::Trainer trainer{world, model, loss_with_scores, gw::AdamW{}};
#include "data.md#click-logs"
  assert(trainer.evaluate(*log.test).metrics.contains("auc"));
}

EXAMPLE(own_dataset, 1) {
#include "data.md#your-own-dataset"
  assert(Squares().get(std::vector<std::int64_t>{500})["y"].item() == 0.25);
}

gw::Batch load_day(int /*day*/) { return some_samples(2); }

EXAMPLE(own_stream, 1) {
  GIVEN_A_TRAINER();
#include "data.md#streams"
  assert(trainer.fit(Days()).steps == 24);
}

EXAMPLE(pictures, 2) {
  gw::Communicator world = gw::Communicator::connect();
  MyModel model(3 * 224 * 224);
  gw::Trainer trainer{world, model, loss_of(model), gw::AdamW{}};
#include "pictures.md"
  assert(trainer.steps() == 3);
}

EXAMPLE(text, 1) {
  gw::Communicator world = gw::Communicator::connect();
  gw::Embedding model(256, 256);
  const auto loss = [&](const gw::Batch& batch) {
    return gw::cross_entropy(gw::reshape(model(batch["x"]), {-1, 256}), gw::reshape(batch["y"], {-1}));
  };
  gw::Trainer trainer{world, model, loss, gw::AdamW{}};
#include "text.md"
  assert(trainer.steps() == 1);
}
