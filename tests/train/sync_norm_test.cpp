// sync_batch_norm. python/test_strategies.py compares it with PyTorch.

#include <numeric>

#include "support/catch.hpp"
#include "train/jobs.hpp"
#include "train/normed.hpp"

namespace {

using Floats = std::vector<float>;
using Sizes = std::vector<std::int64_t>;
using enum gw::Strategy;
const gw::SGD sgd{.lr = 0.1, .momentum = 0.5};

/// Consecutive samples of each size.
gw::Batch share(const gw::Batch& all, const Sizes& sizes, int rank) {
  const std::int64_t first = std::reduce(sizes.begin(), sizes.begin() + rank);
  return all.slice(first, first + sizes[rank]);
}

template <class MakeLoss>
Floats train(gw::Communicator& world, const MakeLoss& make_loss, const gw::Batch& batch,
             gw::TrainerOptions options = {}) {
  Normed model;
  options.sync_batch_norm = true;
  options.bucket_bytes = 1;
  gw::Trainer trainer(world, model, make_loss(model), sgd, options);
  for (int step = 0; step < 4; ++step) trainer.step(batch);
  return state_of(model);
}

}  // namespace

TEST_CASE("with sync_batch_norm, workers train the model that one would") {
  const gw::Strategy strategy = GENERATE(allreduce, sharded, ps);
  const Sizes sizes = GENERATE(Sizes{4, 4, 4}, Sizes{0, 11, 1});
  const bool recomputes = GENERATE(false, true);
  CAPTURE(strategy, sizes, recomputes);
  const auto make_loss = [&](const Normed& model) -> gw::LossFunction {
    if (!recomputes) return loss_of(model);
    return [&model](const gw::Batch& batch) {
      const gw::Tensor low = gw::recompute([&model, x = batch["x"]] { return model.lower(x); });
      const gw::Tensor high = gw::recompute([&model, low] { return model.upper(low); });
      return gw::cross_entropy(model.head(high), batch["y"]);
    };
  };
  const auto results = results_of_workers({.servers = 1}, [&](gw::Communicator& world) {
    return train(world, make_loss, share(samples(12), sizes, world.rank()), {.strategy = strategy});
  });
  gw::Communicator world = alone();
  const Floats expected = train(world, loss_of, samples(12));
  for (const Floats& state : results) {
    CHECK(distance(state, expected) < 1e-5);
    CHECK(state == results[0]);
  }
}

TEST_CASE("sync_batch_norm goes with compression") {
  const auto results = results_of_ranks(3, [](gw::Communicator& world) {
    return train(world, loss_of, share(samples(12), {5, 0, 7}, world.rank()),
                 {.compression = gw::Compression::int8});
  });
  gw::Communicator world = alone();
  const Floats expected = train(world, loss_of, samples(12));
  for (const Floats& state : results) CHECK(distance(state, expected) < 2e-2);
}

TEST_CASE("sync_batch_norm joins the ranks' n-th micro-batches, however many each has") {
  const auto results = results_of_ranks(3, [](gw::Communicator& world) {
    const gw::Batch all = samples(12);
    if (world.rank() == 2) return train(world, loss_of, {});
    if (world.rank() == 0) return train(world, loss_of, all.slice(0, 3));
    gw::Batch mine;  // 2 and then 2, beside rank 0's 3
    for (const auto& [name, tensor] : all.fields()) mine.add(name, gw::slice(tensor, 0, 3, 7));
    return train(world, loss_of, mine, {.micro_batch = 2});
  });
  gw::Communicator world = alone();
  const Floats expected = train(world, loss_of, samples(7), {.micro_batch = 5});
  for (const Floats& state : results) CHECK(distance(state, expected) < 1e-5);
}

TEST_CASE("the samples of a loss without weight count in the statistics, and pass gradients on") {
  // The mean of no terms is 0 / 0, and so is its gradient.
  const auto make_loss = [](const Normed& model) -> gw::LossFunction {
    return [&model](const gw::Batch& batch) {
      const gw::Tensor terms = gw::sum(batch["mask"]);
      const auto miss_of = [&](const gw::Tensor& y) {
        return gw::sum(gw::square(y - 1) * batch["mask"]) / terms;
      };
      const gw::Tensor low = model.lower(batch["x"]);
      const gw::Tensor before_last_norm = miss_of(low);
      gw::Loss loss = before_last_norm + miss_of(model.head(model.upper(low)));
      loss.weight = terms.item();
      return loss;
    };
  };
  const auto data = [] {
    gw::Batch batch = samples(9);
    batch.add("mask", gw::Tensor::copy_of(Floats{1, 0, 1, 0, 0, 0, 1, 1, 1}, {9, 1}));
    return batch;
  };
  const auto results = results_of_ranks(3, [&](gw::Communicator& world) {
    return train(world, make_loss, share(data(), {3, 3, 3}, world.rank()));
  });
  gw::Communicator world = alone();
  const Floats expected = train(world, make_loss, data());
  for (const Floats& state : results) CHECK(distance(state, expected) < 1e-5);
}

TEST_CASE("a loss without weight may leave the model out") {
  const auto results = results_of_ranks(2, [](gw::Communicator& world) {
    const auto make_loss = [&](const Normed& model) -> gw::LossFunction {
      if (world.rank() == 1) return loss_of(model);
      return [](const gw::Batch&) {
        gw::Loss nothing = gw::Tensor{};
        nothing.weight = 0;
        return nothing;
      };
    };
    return train(world, make_loss, samples(8));
  });
  gw::Communicator world = alone();
  const Floats expected = train(world, loss_of, samples(8));
  for (const Floats& state : results) CHECK(distance(state, expected) < 1e-5);
}

TEST_CASE("a loss that throws between batch norms fails the step on all ranks, and changes nothing") {
  const bool in_backward = GENERATE(false, true);
  const auto results = results_of_ranks(3, [&](gw::Communicator& world) {
    Normed model;
    bool is_armed = world.rank() == 1;
    const auto trip = [&](const gw::Tensor& x, bool now) {
      if (now && std::exchange(is_armed, false)) throw gw::Error("tripped");
      return x.clone();
    };
    const auto loss = [&](const gw::Batch& batch) {
      const gw::Tensor low = gw::custom_op(
          "trip", {model.lower(batch["x"])}, [&](auto inputs) { return trip(inputs[0], !in_backward); },
          [&](auto, const gw::Tensor&, const gw::Tensor& dy) { return std::vector{trip(dy, in_backward)}; });
      return gw::cross_entropy(model.head(model.upper(low)), batch["y"]);
    };
    gw::Trainer trainer(world, model, loss, sgd, {.sync_batch_norm = true, .bucket_bytes = 1});
    const gw::Batch batch = share(samples(12), {4, 4, 4}, world.rank());
    const std::string outcome = outcome_of([&] { trainer.step(batch); });
    for (int step = 0; step < 4; ++step) trainer.step(batch);
    return std::pair{outcome, state_of(model)};
  });
  gw::Communicator world = alone();
  const Floats expected = train(world, loss_of, samples(12));
  for (const auto& [outcome, state] : results) {
    CHECK_THAT(outcome, has_text("failed on rank 1") && has_text("tripped"));
    CHECK(distance(state, expected) < 1e-5);
  }
}

TEST_CASE("ranks that take different paths through batch norms get an error that names them") {
  struct Forked : Normed {
    gw::BatchNorm& twin = add<gw::BatchNorm>("twin", 6);
  };
  const std::string odd_stand = GENERATE(
      "is at the batch norm of 'twin.weight' (6 channels) in its forward pass",
      "is at the batch norm of 'early.weight' (6 channels) in its backward pass", "has no batch norm left");
  const auto results = results_of_ranks(3, [&](gw::Communicator& world) {
    Forked model;
    bool is_odd = world.rank() == 1;
    const auto loss = [&](const gw::Batch& batch) {
      const gw::Tensor x = model.first(batch["x"]);
      if (!is_odd) return gw::mean(model.upper(model.early(x)));
      if (odd_stand.starts_with("has")) return gw::mean(x);
      return gw::mean(odd_stand.ends_with("forward pass") ? model.upper(model.twin(x)) : model.early(x));
    };
    gw::Trainer trainer(world, model, loss, sgd, {.sync_batch_norm = true});
    const gw::Batch batch = world.rank() == 2 ? gw::Batch{} : samples(4);
    const Floats before = state_of(model);
    const std::string outcome = outcome_of([&] { trainer.step(batch); });
    const bool is_unchanged = state_of(model) == before;
    is_odd = false;
    return std::tuple{outcome, is_unchanged, trainer.step(batch).step};
  });
  for (const auto& [outcome, is_unchanged, step] : results) {
    CHECK_THAT(outcome,
               has_text("sync_batch_norm: rank 0") && has_text("while rank 1") && has_text(odd_stand));
    CHECK(is_unchanged);
    CHECK(step == 1);
  }
}

TEST_CASE("with sync_batch_norm, a step that meets another call is a Mismatch") {
  const auto results = results_of_ranks(2, [](gw::Communicator& world) {
    Normed model;
    gw::Trainer trainer(world, model, loss_of(model), sgd, {.sync_batch_norm = true});
    if (world.rank() == 0) return outcome_of([&] { trainer.step(samples(4)); });
    return outcome_of([&] { trainer.evaluate(gw::MemoryDataset(samples(4))); });
  });
  for (const std::string& outcome : results) CHECK_THAT(outcome, has_text("Mismatch"));
}
