// The losses here are linear and the optimizer is plain SGD at a rate of 1. So the weights are minus the sum
// of all updates' gradients, and show exactly what compression has kept out.

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <tuple>

#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "train/jobs.hpp"

namespace {

using Floats = std::vector<float>;
using enum gw::Compression;

/// One rank's part of a step.
struct Share {
  /// The gradients of `a` and `b`. An empty one is not used, and with neither the batch is empty.
  Floats a;
  Floats b;
  double weight = 1;
  bool throws = false;
};

constexpr std::int64_t a_size = 700;
constexpr std::int64_t b_size = 300;

struct Rig {
  Rig(gw::Communicator& world, const gw::TrainerOptions& options, std::int64_t size_of_a = a_size)
      : model(size_of_a),
        trainer(
            world, model, [this](const gw::Batch&) { return loss(); }, gw::SGD{.lr = 1}, options) {}

  gw::StepResult step(Share next, const Floats& samples = {0}) {
    share = std::move(next);
    return trainer.step(share.a.empty() && share.b.empty() ? gw::Batch{} : numbers(samples));
  }

  [[nodiscard]] gw::Loss loss() const {
    if (share.throws) throw gw::Error("no luck");
    gw::Tensor total = gw::Tensor::zeros({});
    if (!share.a.empty()) total = total + gw::sum(model.a * gw::Tensor::copy_of(share.a, model.a.shape()));
    if (!share.b.empty()) total = total + gw::sum(model.b * gw::Tensor::copy_of(share.b, model.b.shape()));
    gw::Loss result = total;
    result.weight = share.weight;
    return result;
  }

  struct Model : gw::Module {
    explicit Model(std::int64_t size_of_a) : a(add_parameter("a", gw::Tensor::zeros({size_of_a}))) {}
    gw::Tensor a;
    gw::Tensor b = add_parameter("b", gw::Tensor::zeros({b_size}));
  };

  Model model;
  Share share;
  gw::Trainer trainer;
};

/// From -1 to 1.
Floats noise(std::int64_t count, int step, int rank) {
  std::mt19937 random(count * 10'000 + step * 100 + rank);
  Floats values(count);
  for (float& value : values) value = static_cast<float>(random() % 20'001) / 10'000 - 1;
  return values;
}

Share plain_share(int step, int rank) { return {noise(a_size, step, rank), noise(b_size, step, rank)}; }

Share zeros() { return {Floats(a_size), Floats(b_size)}; }

using Script = std::function<Share(int step, int rank)>;

/// The weights that steps `first` to `end` would leave without compression, worked out in float64.
Floats exact_weights(const Script& script, int ranks, int end, double clip_norm = 0, int first = 0) {
  const std::size_t size_of_a = std::max<std::size_t>(script(first, 0).a.size(), a_size);
  std::vector<double> weights(size_of_a + b_size);
  for (int step = first; step < end; ++step) {
    std::vector<double> sum(weights.size());
    double weight = 0;
    for (int rank = 0; rank < ranks; ++rank) {
      const Share share = script(step, rank);
      if (!share.a.empty() || !share.b.empty()) weight += share.weight;
      for (std::size_t i = 0; i < share.a.size(); ++i) sum[i] += share.weight * share.a[i];
      for (std::size_t i = 0; i < share.b.size(); ++i) sum[size_of_a + i] += share.weight * share.b[i];
    }
    double squares = 0;
    for (const double term : sum) squares += term * term;
    const double scale = clip_norm > 0 ? std::min(1 / weight, clip_norm / std::sqrt(squares)) : 1 / weight;
    for (std::size_t i = 0; i < sum.size() && weight > 0; ++i) weights[i] -= sum[i] * scale;
  }
  return {weights.begin(), weights.end()};
}

/// Goes on up to step `end`, saves if there is a folder, and returns the weights, which all ranks must share.
Floats run(const Script& script, int ranks, int end, const gw::TrainerOptions& options) {
  const auto weights = results_of_ranks(ranks, [&](gw::Communicator& world) {
    Rig rig(world, options, std::max(std::ssize(script(0, 0).a), a_size));
    for (auto step = static_cast<int>(rig.trainer.steps()); step < end; ++step)
      rig.step(script(step, world.rank()));
    if (!options.out.empty()) rig.trainer.save();
    return weights_of(rig.model);
  });
  CHECK((weights == std::vector(ranks, weights[0])));
  return weights[0];
}

/// Takes an uncompressed step without a gradient, which spends the checkpoint's residuals.
Floats flushed(const Scratch& folder) {
  gw::Communicator world = alone();
  Rig rig(world, {.out = folder.path(), .resume = true});
  rig.step(zeros());
  return weights_of(rig.model);
}

/// Each of the two roundings of a mean of numbers up to 1 is off by at most half of this.
constexpr double one_step = 1.02 / 127;

}  // namespace

TEST_CASE("a compressed step is within two roundings of the mean, and the same on all ranks") {
  const gw::Compression compression = GENERATE(bf16, int8);
  // Uneven blocks, more ranks than groups, and a bucket of several pieces.
  const auto [ranks, size] = GENERATE(table<int, std::int64_t>({{2, a_size}, {7, a_size}, {3, 600'001}}));
  CAPTURE(compression, ranks);
  const Script script = [size = size](int step, int rank) {
    return Share{noise(size, step, rank), noise(b_size, step, rank)};
  };
  const double error = distance(run(script, ranks, 1, {.compression = compression, .bucket_bytes = 1}),
                                exact_weights(script, ranks, 1));
  CHECK(error > 1e-4);
  CHECK(error < (compression == int8 ? one_step : 1.0 / 256));
}

TEST_CASE("error feedback delivers gradients that rounding alone would always drop") {
  const Script script = [](int /*step*/, int /*rank*/) {
    Share share{Floats(a_size, 0.001F), Floats(b_size, 1e-9F)};
    for (std::int64_t i = 0; i < a_size; i += 100) share.a[i] = 1;
    return share;
  };
  CHECK(run(script, 3, 1, {.compression = int8})[1] == 0);
  const Floats weights = run(script, 3, 100, {.compression = int8});
  CHECK(distance(weights, exact_weights(script, 3, 100)) < one_step);
  CHECK(weights[1] == Approx(-0.1).margin(one_step));
  CHECK(weights[a_size] == Approx(-1e-7).epsilon(0.01));  // `b` has scales of its own
}

TEST_CASE("nothing is lost or magnified where weights swing, ranks idle and parameters go unused") {
  const Script script = [](int step, int rank) {
    Share share = plain_share(step, rank);
    share.weight = step % 2 == 0 ? 1e6 * (rank + 1) : 1e-3;
    if (step % 3 == 1 || rank == 2) share.b.clear();
    if (step == 5) share.weight = 0;
    return step % 4 == rank ? Share{} : share;
  };
  const int steps = GENERATE(2, 8, 11);
  CAPTURE(steps);
  const Scratch folder;
  const Floats exact = exact_weights(script, 3, steps);
  const double error = distance(run(script, 3, steps, {.out = folder.path(), .compression = int8}), exact);
  CHECK(error > 1e-4);
  CHECK(error < one_step);
  CHECK(distance(flushed(folder), exact) < 1e-5);
}

TEST_CASE("clipping cuts a gradient's residual down with it") {
  const Script script = [](int step, int rank) {
    Share share = plain_share(step, rank);
    for (float& value : share.a) value *= step == 1 ? 1e6F : 1;
    return share;
  };
  const Floats weights = run(script, 2, 4, {.clip_norm = 30, .compression = int8});
  CHECK(distance(weights, exact_weights(script, 2, 4, 30)) < 3 * one_step);
}

TEST_CASE("where every step is clipped hard, each errs by no more than its own rounding") {
  constexpr int steps = 20;
  constexpr double clip_norm = 0.1;
  constexpr double least_norm = 10;  // of the mean of two ranks' noise
  const Floats weights = run(plain_share, 2, steps, {.clip_norm = clip_norm, .compression = int8});
  CHECK(distance(weights, exact_weights(plain_share, 2, steps, clip_norm)) <
        steps * one_step * clip_norm / least_norm);
}

TEST_CASE("micro-batches are compressed once, as their sum") {
  const auto train = [](std::int64_t micro_batch, double weight) {
    return results_of_ranks(2, [&](gw::Communicator& world) {
      Rig rig(world, {.micro_batch = micro_batch, .compression = int8});
      for (int step = 0; step < 3; ++step) {
        Share share = plain_share(step, world.rank());
        share.weight = weight;
        rig.step(share, {0, 0});
      }
      return weights_of(rig.model);
    });
  };
  CHECK((train(1, 1) == train(0, 2)));
}

TEST_CASE("a skipped or failed step leaves no trace in a compressed run") {
  const gw::Compression compression = GENERATE(bf16, int8);
  const gw::TrainerOptions options{.compression = compression, .bucket_bytes = 1};
  const Floats expected = run(plain_share, 3, 3, options);
  const CapturedLog log;
  const auto results = results_of_ranks(3, [&](gw::Communicator& world) {
    Rig rig(world, options);
    rig.step(plain_share(0, world.rank()));
    std::string events;
    for (const float bad :
         {std::numeric_limits<float>::quiet_NaN(), std::numeric_limits<float>::infinity()}) {
      Share share = plain_share(9, world.rank());
      if (world.rank() == 1) share.a.back() = bad;
      events += rig.step(share).skipped ? "skipped, " : "taken, ";
    }
    rig.step(plain_share(1, world.rank()));
    Share share = plain_share(9, world.rank());
    share.throws = world.rank() == 2;
    events += outcome_of([&] { rig.step(share); });
    rig.step(plain_share(2, world.rank()));
    return std::pair{events, weights_of(rig.model)};
  });
  for (const auto& [events, weights] : results) {
    CHECK_THAT(events, has_text("skipped, skipped, ") && has_text("the loss failed on rank 2"));
    CHECK((weights == expected));
  }
  CHECK_THAT(log.text(), has_text("the gradient of 'a' is not finite on rank 1"));
}

TEST_CASE("a frozen parameter keeps its residual, also through a run without compression") {
  const Scratch folder;
  const auto train = [&](gw::Compression compression, int end) {
    return results_of_ranks(2, [&](gw::Communicator& world) {
      Rig rig(world, {.out = folder.path(), .resume = true, .compression = compression});
      Floats when_frozen;
      for (auto step = static_cast<int>(rig.trainer.steps()); step < end; ++step) {
        if (step >= 2 && when_frozen.empty()) {
          rig.model.freeze("b");
          when_frozen = rig.model.b.to_vector();
        }
        rig.step(plain_share(step, world.rank()));
      }
      rig.trainer.save();
      return static_cast<int>(rig.model.b.to_vector() == when_frozen);
    });
  };
  CHECK(train(int8, 5) == std::vector{1, 1});
  CHECK(train(none, 7) == std::vector{1, 1});
  const Script script = [](int step, int rank) {
    Share share = plain_share(step, rank);
    if (step >= 2) share.b.clear();
    return share;
  };
  CHECK(distance(flushed(folder), exact_weights(script, 2, 7)) < 1e-5);
}

TEST_CASE("a run loses no residual between numbers of workers and kinds of compression") {
  const Scratch folder;
  std::vector<double> exact(a_size + b_size);
  int step = 0;
  // Ten ranks share rows. Where a leg has no step, the residuals pass straight through.
  for (const auto& [ranks, compression, steps] : {std::tuple{3, int8, 2},
                                                  {2, int8, 1},
                                                  {10, int8, 2},
                                                  {4, int8, 1},
                                                  {2, bf16, 0},
                                                  {3, int8, 1},
                                                  {1, int8, 1},
                                                  {2, int8, 1},
                                                  {3, none, 1},
                                                  {2, int8, 1}}) {
    run(plain_share, ranks, step + steps, {.out = folder.path(), .resume = true, .compression = compression});
    const Floats change = exact_weights(plain_share, ranks, step + steps, 0, step);
    for (std::size_t i = 0; i < exact.size(); ++i) exact[i] += change[i];
    step += steps;
  }
  CHECK(distance(flushed(folder), {exact.begin(), exact.end()}) < 1e-5);
}

TEST_CASE("a worker that is alone rounds nothing") {
  CHECK((run(plain_share, 1, 3, {.compression = int8}) == run(plain_share, 1, 3, {})));
}

TEST_CASE("compression sends barely more than its codes, and nothing for a frozen parameter") {
  constexpr std::int64_t size = 1 << 16;
  const auto [compression, bytes_each] = GENERATE(table<gw::Compression, double>({{bf16, 2}, {int8, 1}}));
  const int ranks = GENERATE(2, 4);
  const auto results = results_of_ranks(ranks, [compression = compression](gw::Communicator& world) {
    Rig rig(world, {.compression = compression}, size);
    const auto sent_in_a_step = [&] {
      const Share share{noise(size, 0, 0), noise(b_size, 0, 0)};
      rig.step(share);  // ranks first compare what is frozen
      const std::uint64_t before = rig.trainer.traffic().sent_bytes;
      rig.step(share);
      return static_cast<double>(rig.trainer.traffic().sent_bytes - before);
    };
    const double all = sent_in_a_step();
    rig.model.freeze("a");
    return std::pair{all, sent_in_a_step()};
  });
  const double least = bytes_each * (size + b_size) * 2 * (ranks - 1) / ranks;
  for (const auto& [all, without_a] : results) {
    CHECK(all >= least);
    CHECK(all < 1.04 * least);
    CHECK(without_a < 0.03 * least);
  }
}

TEST_CASE("a compressed bucket makes both of its trips before backward has ended") {
  constexpr std::uint64_t both_trips = 2 * 260;
  const auto results = results_of_ranks(2, [](gw::Communicator& world) {
    Rig::Model model(a_size);
    std::function<bool()> has_arrived;
    bool arrived = false;
    const auto look = [&](std::span<const gw::Tensor>, const gw::Tensor&, const gw::Tensor& dy) {
      arrived = comes_true(has_arrived);
      return std::vector{dy};
    };
    // The op that is applied first is the last that backward visits.
    const auto loss = [&](const gw::Batch&) {
      const gw::Tensor a = gw::custom_op(
          "last", {model.a}, [](std::span<const gw::Tensor> x) { return x[0]; }, look);
      const gw::Tensor first = gw::sum(a);
      return first + gw::sum(model.b);
    };
    gw::Trainer trainer(world, model, loss, gw::SGD{}, {.compression = int8, .bucket_bytes = 1});
    const std::uint64_t before = trainer.traffic().received_bytes;
    has_arrived = [&] { return trainer.traffic().received_bytes >= before + both_trips; };
    trainer.step(numbers({0}));
    return static_cast<int>(arrived);
  });
  CHECK(results == std::vector{1, 1});
}

TEST_CASE("compressing ranks that differ, or of which one leaves, get an error") {
  const auto [trouble, expected] = GENERATE(table<std::string, std::string>({
      {"option", "Mismatch: Trainer: rank 1"},
      {"freeze", "Mismatch"},
      {"leave", "PeerLost"},
  }));
  CAPTURE(trouble);
  const auto outcomes = results_of_ranks(2, [trouble = trouble](gw::Communicator& world) {
    const auto has = [&](const char* what) { return world.rank() == 1 && trouble == what; };
    return outcome_of([&] {
      Rig rig(world, {.compression = has("option") ? bf16 : int8});
      rig.step(zeros());
      if (has("freeze")) rig.model.freeze("a");
      if (has("leave")) world.abort("enough");
      rig.step(zeros());
    });
  });
  CHECK_THAT(outcomes[0], has_text(expected));
  if (trouble == "option") CHECK_THAT(outcomes[0], has_text("has the compression bf16"));
  if (trouble == "freeze") CHECK_THAT(outcomes[1], has_text("all ranks must freeze"));
}

TEST_CASE("compression is refused with the strategy ps") {
  gw::Communicator world = alone();
  CHECK_THAT(outcome_of([&] { Rig(world, {.strategy = gw::Strategy::ps, .compression = bf16}); }),
             has_text("InvalidArgument: Trainer: compression needs the strategy allreduce"));
  CHECK_THAT(outcome_of([&] { Rig(world, {.compression = gw::Compression{3}}); }),
             has_text("3 is not a Compression"));
}
