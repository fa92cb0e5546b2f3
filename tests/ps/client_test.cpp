// The public client against real servers, with ranks as threads.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <latch>
#include <numeric>
#include <thread>
#include <vector>

#include <gradwire/log.hpp>
#include <gradwire/parameter_server.hpp>

#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/expect.hpp"
#include "support/outcomes.hpp"
#include "support/scratch.hpp"

namespace gradwire::testing {
namespace {

using Floats = std::vector<float>;
using Keys = std::vector<std::uint64_t>;

// With this rule, and whole numbers, every result is exact in any order.
constexpr SGD subtract{.lr = 1};
const SparseOptions counters{.width = 3, .optimizer = subtract, .initial_range = 0};

void with_servers(int workers, int servers, const Body& body, const ConnectOptions& options = {}) {
  run_job(workers, servers, body, serve, options);
}

Floats pattern(std::size_t size, float factor) {
  Floats values(size);
  for (std::size_t index = 0; index < size; ++index)
    values[index] = factor * static_cast<float>(index % 1009);
  return values;
}

Floats pulled(DenseTable& table) {
  Floats weights(table.size(), -1);
  table.pull(std::span(weights)).wait();
  return weights;
}

Floats pulled(SparseTable& table, const Keys& keys) {
  Floats rows(keys.size() * static_cast<std::size_t>(table.options().width), -1);
  table.pull(keys, std::span(rows)).wait();
  return rows;
}

Keys first_keys(std::size_t count) {
  Keys keys(count);
  std::iota(keys.begin(), keys.end(), 0);
  return keys;
}

bool has(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

TEST_CASE("every worker's pushes reach a dense table of any size", "[each transport]") {
  const std::string transport = GENERATE(from_range(candidate_transports()));
  const int replicas = GENERATE(1, 2);
  const auto body = [](Communicator& world) {
    ParameterClient client(world);
    for (const std::size_t size : {0, 1, 4097, 300'001}) {
      Floats start = pattern(size, world.rank() == 0 ? 10 : -1);
      DenseTable table = client.dense("w", std::span(start), subtract);
      Floats gradients = pattern(size, static_cast<float>(world.rank() + 1));
      Work first = table.push(std::span(gradients));
      table.push(std::span(gradients), {.lr = 4, .scale = 0.5}).wait();
      EXPECT(first.done());
      world.barrier();
      EXPECT(pulled(table) == pattern(size, 10 - 3 * (1 + 2)));
    }
  };
  CHECK_NOTHROW(with_servers(2, 2, body, {.replicas = replicas, .transport = transport}));
}

TEST_CASE("registered memory is pushed and pulled in place, with no staged byte", "[each transport]") {
  const std::string transport = GENERATE(from_range(candidate_transports()));
  const auto body = [](Communicator& world) {
    constexpr std::size_t size = std::size_t{1} << 20U;
    const RegisteredMemory memory = world.allocate(size * sizeof(float));
    const std::span values = memory.as<float>();
    ParameterClient client(world);
    DenseTable table = client.dense("w", values, subtract);
    std::ranges::copy(pattern(size, 1), values.begin());
    table.push_pull(values, values).wait();
    EXPECT(std::ranges::equal(values, pattern(size, -1)));
    const TrafficStats stats = client.traffic();
    EXPECT(stats.sent_bytes == 2 * values.size_bytes() && stats.received_bytes == values.size_bytes());
    EXPECT(stats.staged_bytes == 0);
  };
  CHECK_NOTHROW(with_servers(1, 2, body, {.transport = transport}));
}

TEST_CASE("a commit applies the workers' sum once, as AdamW does in float64") {
  constexpr AdamW adam{.lr = 0.1, .weight_decay = 0.2};
  const int servers = GENERATE(0, 3);
  const int workers = servers == 0 ? 1 : 3;
  const auto body = [&](Communicator& world) {
    constexpr std::size_t size = 200'000;
    Floats ones(size, 1);
    DenseTable table = ParameterClient(world).dense("w", std::span(ones), adam);
    double weight = 1;
    double mean = 0;
    double square_mean = 0;
    for (int step = 1; step <= 4; ++step) {
      Floats gradients(size, static_cast<float>(step * step + world.rank()));
      const Work staged = table.stage(std::span(gradients));
      table.commit({.scale = 1.0 / workers});
      const double gradient = step * step + (workers - 1) / 2.0;
      mean += (1 - adam.beta1) * (gradient - mean);
      square_mean += (1 - adam.beta2) * (gradient * gradient - square_mean);
      weight -= adam.lr *
                (adam.weight_decay * weight + mean / (1 - std::pow(adam.beta1, step)) /
                                                  std::sqrt(square_mean / (1 - std::pow(adam.beta2, step))));
      EXPECT(std::ranges::all_of(pulled(table), [&](float each) { return std::abs(each - weight) < 1e-6; }));
    }
  };
  CHECK_NOTHROW(with_servers(workers, servers, body));
}

TEST_CASE("a key travels once however often it occurs, and its gradients add up", "[each transport]") {
  const std::string transport = GENERATE(from_range(candidate_transports()));
  const auto body = [](Communicator& world) {
    constexpr std::size_t distinct = 40'000;
    Keys keys;
    for (std::size_t index = 0; index < 3 * distinct; ++index) keys.push_back(~(index % distinct << 40U));
    Floats gradients;
    for (std::size_t index = 0; index < keys.size() * 3; ++index)
      gradients.push_back(static_cast<float>(index % (3 * distinct)));

    ParameterClient client(world);
    SparseTable table = client.sparse("rows", counters);
    Floats rows(gradients.size());
    table.push_pull(keys, std::span(gradients), std::span(rows)).wait();
    EXPECT(
        std::ranges::equal(rows, gradients, [](float row, float gradient) { return row == -3 * gradient; }));
    EXPECT(client.traffic().sent_bytes == distinct * (8 + 12 + 8) &&
           client.traffic().received_bytes == distinct * 12);
    EXPECT(table.counts().rows == distinct && table.steps() == 1);
    EXPECT(pulled(table, {}).empty());
  };
  CHECK_NOTHROW(with_servers(1, 2, body, {.replicas = 2, .transport = transport}));
}

TEST_CASE("a saved table goes on training alike on any number of servers") {
  const SparseOptions options{.width = 5, .optimizer = Adam{.lr = 0.1}, .seed = 7};
  const Keys keys = first_keys(20'000);
  const Scratch scratch;
  const auto step = [&](Communicator& world, SparseTable& table) {
    Floats gradients =
        pattern(keys.size() * 5, static_cast<float>(table.steps() + 1) / static_cast<float>(world.size()));
    table.stage(keys, std::span(gradients)).wait();
    table.commit();
  };
  Floats unbroken;
  with_servers(2, 3, [&](Communicator& world) {
    SparseTable table = ParameterClient(world).sparse("rows", options);
    step(world, table);
    table.save(scratch / "rows");
    step(world, table);
    if (world.rank() == 0) unbroken = pulled(table, keys);
  });
  Floats resumed;
  with_servers(1, GENERATE(0, 1, 4), [&](Communicator& world) {
    SparseTable table = ParameterClient(world).sparse("rows", options);
    table.load(scratch / "rows");
    step(world, table);
    resumed = pulled(table, keys);
  });
  CHECK((resumed == unbroken));
}

TEST_CASE("a table is saved whole although a server gives up meanwhile") {
  const Scratch scratch;
  const Keys keys = first_keys(500'000);
  std::atomic<int> servers = 0;
  std::promise<void> saving;
  const std::future<void> has_begun = saving.get_future();
  const auto worker = [&](Communicator& world) {
    ParameterClient client(world);
    SparseTable table = client.sparse("rows", counters);
    Floats gradients = pattern(keys.size() * 3, -1);
    table.push(keys, std::span(gradients)).wait();
    saving.set_value();
    table.save(scratch / "rows");
    SparseTable loaded = client.sparse("loaded", counters);
    loaded.load(scratch / "rows");
    EXPECT(loaded.counts().rows == keys.size() && pulled(loaded, keys) == pattern(keys.size() * 3, 1));
  };
  const auto server = [&](Communicator& world) {
    if (servers++ > 0) return (void)serve(world);
    const std::jthread saboteur([&] {
      has_begun.wait_for(std::chrono::minutes(1));
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      world.abort("the test says so");
    });
    (void)outcome_of([&] { serve(world); });
  };
  CHECK_NOTHROW(run_job(1, 2, worker, server, {.replicas = 2}));
}

TEST_CASE("a request that cannot be served fails alone") {
  const auto body = [](Communicator& world) {
    ParameterClient client(world);
    Floats four(4, 1);
    Floats five(5);
    std::vector<double> doubles(4);
    DenseTable dense = client.dense("w", std::span(four), subtract);
    EXPECT(error_of([&] { dense.push(std::span(five)).wait(); }) ==
           "push of 'w': the gradients have 5 elements, and must have 4");
    EXPECT(has(error_of([&] { dense.pull(std::span(five).first(3)).wait(); }),
               "has 3 elements, and must have 4"));
    EXPECT(has(error_of([&] { dense.pull(std::span(doubles)).wait(); }), "are float64, and must be float32"));
    EXPECT(has(error_of([&] { dense.push({nullptr, 4, DType::float32}).wait(); }), "are null"));
    EXPECT(has(error_of([&] { dense.push(std::span(four), {.lr = NAN}).wait(); }), "lr must be"));
    EXPECT(has(error_of([&] { dense.push_pull(std::span(five).first(4), std::span(five).last(4)).wait(); }),
               "overlap"));
    EXPECT(has(error_of([&] { (void)client.sparse("bad", {.width = 0}); }), "width"));
    EXPECT(has(error_of<OutOfMemory>([&] {
                 (void)client.dense("vast", {nullptr, std::size_t{1} << 44U, DType::float32}, subtract);
               }),
               "creation of 'vast' failed on server"));

    SparseOptions limited = counters;
    limited.max_shard_bytes = 1 << 20;
    SparseTable sparse = client.sparse("rows", limited);
    EXPECT(has(error_of([&] { sparse.push(first_keys(2), std::span(five)).wait(); }),
               "have 5 elements, and must have 6"));
    Floats gradients(3, 1);
    sparse.push(first_keys(1), std::span(gradients)).wait();
    Floats many(std::size_t{3} * 300'000);
    EXPECT(has(error_of<OutOfMemory>([&] { sparse.push(first_keys(300'000), std::span(many)).wait(); }),
               "push of 'rows' failed on server"));
    sparse.push(first_keys(1), std::span(gradients)).wait();
    EXPECT(pulled(sparse, {0}) == Floats(3, -2) && pulled(dense) == four);
  };
  CHECK_NOTHROW(with_servers(1, 2, body, {.replicas = GENERATE(1, 2)}));
}

TEST_CASE("a commit whose sum lacks a part throws on all workers, and the next starts afresh") {
  const auto body = [](Communicator& world) {
    SparseOptions limited = counters;
    limited.max_shard_bytes = 1 << 20;
    SparseTable table = ParameterClient(world).sparse("rows", limited);
    const Keys keys = first_keys(world.rank() == 0 ? 1 : 300'000);
    Floats ones(keys.size() * 3, 1);
    Work staged = table.stage(keys, std::span(ones));
    EXPECT(has(error_of<Error>([&] { table.commit(); }), "the whole sum is dropped"));
    EXPECT((outcome_of([&] { staged.wait(); }) == "ok") == (world.rank() == 0));
    table.stage(first_keys(1), std::span(ones).first(3)).wait();
    table.commit();
    EXPECT(pulled(table, {0, 1}) == Floats{-2, -2, -2, 0, 0, 0});
  };
  CHECK_NOTHROW(with_servers(2, 1, body));
}

TEST_CASE("an ageing table that is always full costs no replica") {
  std::atomic<int> refusals = 0;
  const auto body = [&](Communicator& world) {
    SparseOptions options = counters;
    options.max_age = 20;
    options.max_shard_bytes = 1 << 20;
    SparseTable table = ParameterClient(world).sparse("rows", options);
    Keys keys(4000);
    Floats gradients(keys.size() * 3, 1);
    for (std::uint64_t step = 0; step < 150; ++step) {
      std::iota(keys.begin(), keys.end(), (2 * step + world.rank()) * keys.size());
      refusals +=
          error_of<OutOfMemory>([&] { table.push(keys, std::span(gradients)).wait(); }) != "no error" ? 1 : 0;
    }
  };
  CHECK_NOTHROW(with_servers(2, 2, body, {.replicas = 2}));
  CHECK((refusals > 0 && refusals < 300));
}

TEST_CASE("ages do not depend on the number of servers") {
  const auto body = [](Communicator& world) {
    SparseOptions options = counters;
    options.max_age = 5;
    SparseTable table = ParameterClient(world).sparse("rows", options);
    Floats ones(24, 1);
    for (int step = 0; step < 20 && world.rank() == 0; ++step)
      table.push(Keys{99}, std::span(ones).first(3)).wait();
    world.barrier();
    if (world.rank() == 1) table.push(first_keys(8), std::span(ones)).wait();
    world.barrier();
    EXPECT(pulled(table, first_keys(8)) == Floats(24, -1));
  };
  CHECK_NOTHROW(with_servers(2, GENERATE(1, 3), body));
}

TEST_CASE("a refusal that nobody waits for is logged") {
  std::string logged;
  set_log_sink([&](LogLevel level, std::string_view message) {
    if (level == LogLevel::error) logged = message;
  });
  with_servers(1, 1, [](Communicator& world) {
    SparseTable table = ParameterClient(world).sparse("rows", {.width = 1, .max_shard_bytes = 1 << 20});
    Floats gradients(300'000);
    const Work ignored = table.push(first_keys(gradients.size()), std::span(gradients));
  });
  set_log_sink({});
  CHECK(has(logged, "push of 'rows' failed on server 0"));
}

TEST_CASE("close ends the open requests, and releases the servers although handles remain") {
  std::latch served(1);
  const auto body = [&](Communicator& world) {
    ParameterClient client(world);
    Floats weights = pattern(300'000, 1);
    DenseTable dense = client.dense("w", std::span(weights), subtract);
    SparseTable sparse = client.sparse("rows", counters);
    Work open = dense.push_pull(std::span(weights), std::span(weights), {.scale = 3});
    client.close();
    EXPECT(open.done() && weights == pattern(300'000, -2));
    world.close();
    served.wait();
    client.close();
    EXPECT(has(error_of<Cancelled>([&] { pulled(dense); }), "pull of 'w': its ParameterClient is closed"));
    EXPECT(has(error_of<Cancelled>([&] { pulled(sparse, {1}); }), "is closed"));
    EXPECT(has(error_of<Cancelled>([&] { sparse.commit(); }), "is closed"));
  };
  CHECK_NOTHROW(run_job(1, 1, body, [&](Communicator& world) {
    serve(world);
    served.count_down();
  }));
}

TEST_CASE("workers that describe a table differently are all told so") {
  std::vector<std::string> outcomes(2);
  with_servers(2, 1, [&](Communicator& world) {
    Floats weights(3 + world.rank());
    outcomes[world.rank()] =
        outcome_of([&] { (void)ParameterClient(world).dense("w", std::span(weights), subtract); });
  });
  CHECK(outcomes[0] == outcomes[1]);
  CHECK(
      (has(outcomes[0], "Mismatch") && has(outcomes[0], "of 3 weights") && has(outcomes[0], "of 4 weights")));
}

TEST_CASE("a call in the wrong role, or without servers, says what to do") {
  CHECK(
      has(outcomes_of(2, [](Communicator& world) { const ParameterClient client(world); })[1], "--servers"));
  CHECK(has(outcomes_of(1, serve)[0], "this is a worker"));
  std::string on_server;
  run_job(
      1, 1, [](Communicator&) {},
      [&](Communicator& world) {
        on_server = outcome_of([&] { const ParameterClient client(world); });
        serve(world);
      });
  CHECK(has(on_server, "return gw::serve(world)"));
}

TEST_CASE("a server that does not serve holds its clients back, and then is named") {
  std::string outcome;
  std::size_t started = 0;
  std::latch finished(1);
  std::atomic<bool> is_stuck = false;
  const auto worker = [&](Communicator& world) {
    std::vector<Work> pushes;
    Floats one(1);
    outcome = outcome_of([&] {
      DenseTable table = ParameterClient(world).dense("w", std::span(one), subtract);
      is_stuck = true;
      is_stuck.wait(true);
      while (started < 100'000 && (pushes.empty() || !pushes.front().done())) {
        pushes.push_back(table.push(std::span(one)));
        ++started;
      }
      pushes.front().wait();
    });
    finished.count_down();
  };
  // The thread that serves asks this, and so can be held in it.
  const auto hold = [&] {
    if (is_stuck.exchange(false)) {
      is_stuck.notify_all();
      finished.wait();
    }
    return false;
  };
  run_unlike_ranks(
      1,
      [&](Communicator& world) {
        world.role() == Role::worker ? worker(world) : (void)outcome_of([&] { serve(world); });
      },
      [&](int rank) {
        return rank == 0 ? ConnectOptions{.stall_timeout = Seconds(3)} : ConnectOptions{.interrupted = hold};
      },
      1);
  CHECK(started <= 1025);
  CHECK((has(outcome, "Timeout: push of 'w'") && has(outcome, "for server 0")));
}

TEST_CASE("a server that gives up costs no update with replicas, and is named without", "[each transport]") {
  const std::string transport = GENERATE(from_range(candidate_transports()));
  const int replicas = GENERATE(1, 2);
  constexpr int pushes = 12;
  constexpr std::size_t size = 300'000;
  std::promise<Communicator*> victim;
  std::vector<std::string> outcomes(5);
  std::latch finished(2);
  const auto worker = [&](Communicator& world) {
    outcomes[world.rank()] = outcome_of([&] {
      ParameterClient client(world);
      Floats gradients = pattern(size, 1);
      const Keys keys = first_keys(size / 30);
      DenseTable dense = client.dense("w", std::span(gradients), subtract);
      SparseTable sparse = client.sparse("rows", counters);
      std::vector<Work> open;
      for (int push = 0; push < pushes; ++push) {
        open.push_back(dense.push(std::span(gradients)));
        open.push_back(sparse.push(keys, std::span(gradients).first(size / 10)));
        if (push != pushes / 2 || world.rank() != 0) continue;
        open.front().wait();
        victim.get_future().get()->abort("the test says so");
      }
      for (Work& work : open) work.wait();
      world.barrier();
      EXPECT(pulled(dense) == pattern(size, 1 - 2 * pushes) &&
             pulled(sparse, keys) == pattern(size / 10, -2 * pushes));
    });
    finished.count_down();
  };
  std::atomic<int> servers = 0;
  const auto server = [&](Communicator& world) {
    const int number = servers++;
    if (number == 0) victim.set_value(&world);
    outcomes[2 + number] = outcome_of([&] { serve(world); });
    if (number == 0) finished.wait();
  };
  run_job(2, 3, worker, server, {.replicas = replicas, .transport = transport});
  CHECK(has(outcomes[2], "Cancelled"));
  for (const int rank : {0, 1, 3, 4}) {
    CAPTURE(outcomes[rank]);
    CHECK((replicas == 2 ? outcomes[rank] == "ok"
                         : has(outcomes[rank], "lost server") && has(outcomes[rank], "the test says so")));
  }
}

}  // namespace
}  // namespace gradwire::testing
