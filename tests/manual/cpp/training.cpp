#include "harness.hpp"

EXAMPLE(the_trainer, 2) {
#include "training.md#the-trainer"
  assert(trainer.steps() == 3);
}

EXAMPLE(phases, 2) {
  GIVEN_A_TRAINER();
#include "training.md#fit"
  assert(trainer.steps() == 4);
}

EXAMPLE(own_loop, 2) {
  GIVEN_A_TRAINER(.out = "run");
  struct {
    int left;
    gw::Batch next_or_empty() { return left-- > 0 ? some_samples(4) : gw::Batch(); }
  } reader{2 + world.rank()};
#include "training.md#your-own-loop"
  assert(trainer.steps() == 3);
}

EXAMPLE(weights_and_metrics, 2) {
  gw::Communicator world = gw::Communicator::connect();
  gw::Linear model(3, 3);
  const auto per_token_loss = [&](const gw::Batch& batch) { return gw::square(model(batch["mask"])); };
#include "training.md#losses-weights-and-metrics"
  gw::Trainer trainer{world, model, loss, gw::AdamW{}};
  // Rank 0 has no unmasked token, so its length does not count.
  const auto rank = static_cast<float>(world.rank());
  const gw::Batch batch{{"mask", gw::Tensor::full({2, 3}, rank)},
                        {"length", gw::Tensor::full({2}, 5 + rank)}};
  assert(trainer.step(batch).metrics.at("length") == 6);
}

EXAMPLE(usage, 2) {
  GIVEN_A_TRAINER();
#include "observing.md#in-a-program"
  assert(!usage.verdict.empty());
}

EXAMPLE(progress_for_xlearning, 1) {
  GIVEN_A_TRAINER();
  gw::FitOptions options;
#include "xlearning.md#progress"
  trainer.fit(data, options);
}

EXAMPLE(reproducible_loop, 3) {
  GIVEN_A_TRAINER(.reproducible = true);
  const gw::Batch batch = some_samples(130);
#include "reproducibility.md#a-loop-of-your-own"
  assert(trainer.steps() == 1);
}

EXAMPLE(elastic_trainer, 2) {
  GIVEN_A_MODEL;
#include "failures.md#in-your-program"
  const int last_step = 5;
  const auto share_of_batch = [](std::int64_t /*step*/, int /*rank*/, int size) {
    return some_samples(8 / size);
  };
#include "failures.md#in-your-program:2"
  assert(trainer.steps() == 5);
}

EXAMPLE(following_a_trainer, 1) {
  gw::Communicator world = gw::Communicator::connect();
  const gw::MemoryDataset data(some_samples(128 * 100));
#include "predictor.md#following-a-trainer"
  const gw::Tensor x = some_samples(1)["x"];
  assert(near(gw::sum(predictor.predict(x)).item(), gw::sum(trained(x)).item()));
}

EXAMPLE(evaluator, 1) {
  {
    GIVEN_A_TRAINER(.out = "run");
    trainer.fit(data);
  }
  const gw::Communicator world = gw::Communicator::connect({.role = gw::Role::evaluator});
  GIVEN_A_MODEL;
  const int status = [&] {
#include "checkpoints.md#the-evaluator"
    return -1;
  }();
  assert(status == 0 && std::filesystem::exists("run/scores.jsonl"));
}

EXAMPLE(strategy_ps, 3, 2) {
  GIVEN_A_MODEL;
  [&] {
#include "training-on-servers.md#the-strategy-ps"
    trainer.fit(data);
    assert(trainer.pushed_bytes() > 0);
    return 0;
  }();
}

EXAMPLE(staleness, 2, 1) {
  gw::Communicator world = gw::Communicator::connect();
  if (world.role() == gw::Role::server) return void(gw::serve(world));
  MyModel model;
  gw::Trainer trainer{
      world, model, loss_of(model), gw::SGD{}, {.strategy = gw::Strategy::ps, .staleness = 8}};
  struct {
    gw::Batch next() { return some_samples(1); }
  } reader;
#include "training-on-servers.md#staleness"
  assert(trainer.steps() == 100);
}

EXAMPLE(embedding_bag, 1) {
#include "training-on-servers.md#embeddingbag"
  gw::Communicator world = gw::Communicator::connect();
  const gw::Tensor keys = gw::Tensor::copy_of<std::int64_t>({17, 4}, {1, 2});
  Clicks trained, model;
  {
    const auto loss = [&](const gw::Batch& batch) { return gw::mean(trained(batch["keys"])); };
    gw::Trainer trainer{world, trained, loss, gw::AdamW{}, {.out = "run"}};
    trainer.step({{"keys", keys}});
    trainer.save();
  }
#include "checkpoints.md#runs-with-tables"
  assert(model(keys).item() == trained(keys).item());
}

GPU_EXAMPLE(trainer_on_a_gpu, 1) {
  gw::Communicator world = gw::Communicator::connect();
  GIVEN_A_MODEL;
#include "gpu.md"
  assert(!device.is_cpu() && trainer.step(some_samples(2)).samples == 2);
}
