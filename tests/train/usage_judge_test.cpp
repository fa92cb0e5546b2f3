// The judgement of a run's timings, on made-up ones. Times are in milliseconds.

#include "train/observing/usage_judge.hpp"

#include <string>
#include <vector>

#include "support/catch.hpp"
#include "train/observing/usage_meter.hpp"

namespace {

using namespace std::chrono_literals;
using gradwire::Bottleneck;
using gradwire::Usage;
using gradwire::train::judge_usage;
using gradwire::train::Readings;
using gradwire::train::Streak;
using gradwire::train::UsageMeter;

struct Times {
  double data;
  double compute;
  double waiting;
};

/// A hundred steps, each worker on a host of its own. `exchange` is the least waiting in a step.
Readings cluster(const std::vector<Times>& times, double exchange) {
  Readings readings{.exchange = exchange / 1e3, .hosts = static_cast<int>(times.size())};
  for (const auto& [data, compute, waiting] : times) {
    const auto rank = static_cast<int>(readings.workers.size());
    readings.workers.push_back(
        {.row = {rank, "node" + std::to_string(rank), "cpu", "tcp", 3200, (data + compute + waiting) / 10},
         .step = {32, data / 1e3, compute / 1e3, waiting / 1e3},
         .machine = {.workers = 1, .threads = 8, .cores = 8}});
  }
  return readings;
}

/// The same workers, with a thread each, under one kernel.
Readings packed(Readings readings, int cores, int hosts = 1) {
  const auto workers = static_cast<int>(readings.workers.size());
  for (Readings::Worker& worker : readings.workers) {
    worker.row.host = "node0";
    worker.row.transport = hosts == 1 ? "shm" : "tcp";
    worker.machine = {workers, workers, cores};
  }
  readings.hosts = hosts;
  return readings;
}

void check(const Readings& readings, Bottleneck bottleneck, const std::vector<std::string>& phrases) {
  const Usage usage = judge_usage(readings);
  CAPTURE(usage.verdict);
  CHECK(usage.bottleneck == bottleneck);
  for (const std::string& phrase : phrases) CHECK_THAT(usage.verdict, has_text(phrase));
  for (const gradwire::WorkerUsage& row : usage.workers)
    CHECK(row.data + row.compute + row.waiting == Approx(1));
}

TEST_CASE("usage: small losses leave a run compute-bound") {
  check(cluster({{5, 80, 15}, {2, 90, 8}}, 8), Bottleneck::compute, {"90% of a step's 100 ms"});
  check(cluster({{1, 99, 0}}, 0), Bottleneck::compute, {"99%"});
  check(packed(cluster({{0, 90, 10}, {0, 90, 10}}, 5), 2), Bottleneck::compute, {});
}

TEST_CASE("usage: one rank's slow loader is no slow worker") {
  check(cluster({{0, 20, 80}, {75, 20, 5}, {0, 20, 80}}, 5), Bottleneck::loader, {"rank 1 (node1)", "75%"});
  check(cluster({{60, 40, 0}}, 0), Bottleneck::loader, {"rank 0 (node0)", "60%"});
  check(cluster({{70, 20, 10}, {75, 20, 5}}, 5), Bottleneck::loader, {"rank 1", "1 more of the 2"});
  check(packed(cluster({{0, 5, 95}, {90, 5, 5}, {0, 5, 95}}, 5), 1), Bottleneck::loader, {"rank 1"});
}

TEST_CASE("usage: waiting for a slow peer is not the network") {
  Readings readings = cluster({{0, 30, 70}, {0, 30, 70}, {0, 90, 10}}, 10);
  readings.could_balance = true;
  check(readings, Bottleneck::slow_worker, {"rank 2 (node2)", "90 ms", "30 ms", "--balance"});
  readings.workers[2].step.samples *= 3;
  check(readings, Bottleneck::slow_worker, {"more samples"});
  check(cluster({{0, 95, 5}, {0, 50, 50}}, 5), Bottleneck::slow_worker, {"rank 0"});
}

TEST_CASE("usage: workers without samples make nobody look slow") {
  Readings readings = cluster({{0, 95, 5}, {0, 1, 99}, {0, 1, 99}}, 5);
  readings.workers[1].step.samples = readings.workers[2].step.samples = 0;
  check(readings, Bottleneck::compute, {});
}

TEST_CASE("usage: the same sums are the network, a changing straggler or changing loaders") {
  Readings readings = cluster({{20, 30, 50}, {20, 30, 50}, {20, 30, 50}}, 48);
  readings.could_compress = true;
  check(readings, Bottleneck::network, {"48%", "tcp", "--compress", "doctor"});
  readings.exchange = 0.002;
  check(readings, Bottleneck::slow_worker, {"not always the same", "48%"});
  readings.starved = 0.06;
  check(readings, Bottleneck::loader, {"2 more"});
}

TEST_CASE("usage: servers are named with the network") {
  Readings readings = cluster({{0, 30, 70}}, 70);
  readings.hosts = 2;
  readings.servers = 1;
  check(readings, Bottleneck::network, {"more servers"});
  readings.hosts = 1;
  check(readings, Bottleneck::one_host, {"its servers"});
}

TEST_CASE("usage: neither shared memory nor a lack of cores is the network") {
  const Readings waits = cluster(std::vector<Times>(4, {0, 30, 70}), 65);
  check(packed(waits, 16), Bottleneck::one_host, {"All 4 workers", "node0", "65%", "shm"});
  check(packed(waits, 1), Bottleneck::one_host, {"4 threads compete for 1 core;"});
  check(packed(waits, 1, 4), Bottleneck::one_host, {"compete"});  // in containers
  check(packed(cluster(std::vector<Times>(4, {0, 95, 5}), 1), 2), Bottleneck::one_host, {"2 cores"});
}

TEST_CASE("usage: crowding hides only what it can explain") {
  check(packed(cluster({{0, 45, 55}, {0, 45, 55}, {0, 95, 5}}, 5), 2), Bottleneck::one_host, {});
  check(packed(cluster({{0, 10, 90}, {0, 10, 90}, {0, 95, 5}}, 5), 2), Bottleneck::slow_worker, {"rank 2"});
  check(packed(cluster(std::vector<Times>(4, {0, 5, 95}), 90), 2, 4), Bottleneck::network, {});
  check(packed(cluster(std::vector<Times>(9, {0, 50, 50}), 50), 8, 9), Bottleneck::network, {});

  Readings gpus = packed(cluster(std::vector<Times>(8, {0, 95, 5}), 5), 4);
  for (Readings::Worker& worker : gpus.workers) worker.row.device = "cuda:0";
  check(gpus, Bottleneck::compute, {"GPUs"});
}

TEST_CASE("usage: waits for another rank's callback are left out") {
  const Usage usage = judge_usage(cluster({{0, 95, 5}, {0, 95, 905}}, 5));
  CHECK(usage.bottleneck == Bottleneck::compute);
  CHECK(usage.workers[1].waiting == Approx(0.05));
  CHECK(usage.workers[1].seconds == Approx(10));
}

TEST_CASE("usage: a worker with too few steps is listed, and not judged") {
  Readings readings = cluster({{0, 95, 5}, {0, 900, 100}}, 5);
  readings.workers[1].is_telling = false;
  check(readings, Bottleneck::compute, {});
  readings.workers[0].is_telling = false;
  check(readings, Bottleneck::unknown, {"too few steps"});
  CHECK(judge_usage(readings).workers[1].compute == Approx(0.9));
  CHECK(judge_usage(cluster({{0, 0, 0}}, 0)).workers[0].compute == 0);
}

TEST_CASE("usage: without a lost worker's times, the least waiting need not be the exchange") {
  Readings readings = cluster({{0, 20, 80}, {0, 20, 80}}, 80);
  for (Readings::Worker& worker : readings.workers) worker.group = 2;
  check(readings, Bottleneck::network, {});
  for (Readings::Worker& worker : readings.workers) worker.group = 3;
  check(readings, Bottleneck::unknown, {"80% of a step's 100 ms", "was lost"});
}

TEST_CASE("usage: a meter leaves out the warm-up, and keeps its streak through a late regrouping") {
  UsageMeter meter;
  const auto take = [&](std::int64_t steps, gradwire::Duration time) {
    for (std::int64_t step = 0; step < steps; ++step) meter.add(3, {.compute = time});
  };
  take(Streak::warm_up, 1s);
  take(Streak::fewest_steps - 1, 1ms);
  CHECK(!meter.streak().is_telling());
  take(1, 1ms);
  CHECK(meter.streak().sum.compute == 8ms);
  for (int regrouping = 0; regrouping < 2; ++regrouping) {
    meter.regroup(2);
    take(9, 2ms);
    CHECK(meter.streak().sum.compute == 8ms);
  }
  take(1, 2ms);
  CHECK(meter.streak().sum.compute == 16ms);
  CHECK(meter.samples() == 3 * 29);
}

TEST_CASE("usage: the probes stand for early and late, odd and even steps alike") {
  Streak streak;
  constexpr int steps = 100'000;
  for (int step = 0; step < steps; ++step) streak.add(1, {.data = step % 2 * 1s, .compute = step * 1s});
  gradwire::train::Lap sum;
  for (const gradwire::train::Lap& probe : streak.probes) sum += probe;
  CHECK(gradwire::to_seconds(sum.data) / Streak::most_probes == Approx(0.5).margin(0.1));
  CHECK(gradwire::to_seconds(sum.compute) / Streak::most_probes / steps == Approx(0.5).margin(0.06));
}

}  // namespace
