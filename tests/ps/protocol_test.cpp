// The shipped shards and lines on simulated links. A seed decides who moves when, and replays a failure.

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <functional>
#include <optional>
#include <random>
#include <vector>

#include "ps/declaration.hpp"
#include "ps/server/shard.hpp"
#include "simulator/network.hpp"
#include "support/catch.hpp"

namespace gradwire::ps {
namespace {

constexpr std::uint64_t client = 1;
constexpr std::uint32_t dense_table = 0;
constexpr std::uint32_t sparse_table = 1;
constexpr std::size_t floats = 30'000;
constexpr SGD subtract{.lr = 1};

/// A worker's end, which keeps all its orders and their bytes.
struct Worker {
  template <class T = std::byte>
  Exchange& order(Header header, const std::vector<T>& payload = {}, std::size_t result_bytes = 0) {
    const std::span bytes = std::as_bytes(std::span(payload));
    header.sequence = exchanges.size() + 1;
    header.update.lr = 1;
    Exchange& exchange =
        exchanges.emplace_back(Exchange{.header = header,
                                        .payload = {memory.emplace_back(bytes.begin(), bytes.end())},
                                        .result = {memory.emplace_back(result_bytes)}});
    line.post(exchange);
    return exchange;
  }

  Exchange& push() { return order({.table = dense_table, .op = Op::push}, std::vector<float>(floats, -1)); }
  Exchange& read() { return order({.table = dense_table, .op = Op::read}, {}, floats * sizeof(float)); }

  std::deque<std::vector<std::byte>> memory;
  std::deque<Exchange> exchanges;
  std::size_t finished = 0;
  Connection spare;
  Line line;
};

class Job {
  static constexpr Duration tick_time = std::chrono::microseconds(1);

  // First, since the links must go before them.
  std::mt19937_64 random_;
  simulator::Timeline timeline_;
  simulator::Network network_;

 public:
  Job(std::uint64_t seed, Shard::Duty duty)
      : random_(seed), network_(timeline_, {0, 1}, {.jitter = 20 * tick_time}, seed) {
    primary.emplace(allocate(), duty);
    if (duty == Shard::Duty::primary) {
      replica.emplace(allocate(), Shard::Duty::replica);
      auto [near, far] = link();
      primary->meet_partner(std::move(near));
      replica->meet_partner(std::move(far));
    }
    for (int rank = 0; rank < std::ssize(workers); ++rank) {
      Worker& worker = workers.at(rank);
      worker.line.use(admit(*primary, rank));
      if (replica) worker.spare = admit(*replica, rank);
      worker.order({.table = dense_table, .op = Op::declare},
                   std::vector{Declaration::of_dense(floats, subtract)});
      worker.order(
          {.table = sparse_table, .op = Op::declare},
          std::vector{Declaration::of_sparse({.width = 2, .optimizer = subtract, .initial_range = 0})});
    }
  }

  std::uint64_t draw(std::uint64_t below) { return random_() % below; }

  Connection admit(Shard& shard, int rank) {
    auto [near, far] = link();
    shard.admit(std::move(far), {client, rank});
    return std::move(near);
  }

  /// One party, chosen at random, does what it can.
  void tick() {
    timeline_.run_until(timeline_.now() + tick_time);
    const std::size_t party = draw(workers.size() + 4);
    if (party < workers.size()) {
      Worker& worker = workers.at(party);
      if (&worker == stopped) return;
      worker.line.progress();
      while (worker.line.take_finished() != nullptr) ++worker.finished;
    } else if (std::optional<Shard>& shard = party % 2 == 0 ? primary : replica) {
      shard->progress();
    }
  }

  void finish() {
    const auto is_done = [&](const Worker& worker) { return &worker == stopped || worker.line.is_idle(); };
    for (int ticks = 0; !std::ranges::all_of(workers, is_done); ++ticks) {
      if (ticks == 1'000'000) FAIL("the orders never finish");
      tick();
    }
  }

  std::optional<Shard> primary;
  std::optional<Shard> replica;
  std::array<Worker, 3> workers;
  const Worker* stopped = nullptr;
  std::size_t allocated_bytes = 0;

 private:
  Allocate allocate() {
    return [this](std::size_t bytes) {
      auto memory = std::make_shared<Allocation>();
      memory->mapping = Mapping(bytes);
      memory->bytes = memory->mapping.bytes();
      memory->registrations.resize(1);
      allocated_bytes += bytes;
      return memory;
    };
  }

  std::pair<Connection, Connection> link() {
    const Capabilities capabilities{.shows_in_place = draw(2) == 0, .bypasses_kernel = draw(2) == 0};
    auto [near, far] = network_.join(
        0, 1, {.sends = simulator::Manner::Sends::end_on_receipt, .capabilities = capabilities});
    return {Connection{.link = std::move(near), .capabilities = capabilities},
            Connection{.link = std::move(far), .capabilities = capabilities}};
  }
};

/// The one value that a read found everywhere, or -1.
float only_value(const Exchange& read) {
  const std::span values = elements_of<const float>(read.result.bytes);
  return std::ranges::count(values, values.front()) == std::ssize(values) ? values.front() : -1;
}

TEST_CASE("whenever the primary dies or is cut off, each change is made exactly once") {
  const int seed = GENERATE(range(0, 60));
  CAPTURE(seed);
  Job job(seed, Shard::Duty::primary);
  constexpr int rounds = 25;
  // The key 7, and its row's gradients.
  const std::vector<float> sparse_push{std::bit_cast<float>(7), 0, -1, -1};
  for (Worker& worker : job.workers) {
    for (int round = 0; round < rounds; ++round) {
      worker.push();
      worker.order({.table = sparse_table, .op = Op::push}, sparse_push);
      worker.order({.table = dense_table, .op = Op::push, .offset = floats}, std::vector<float>{1});
      if (round % 5 == 0) worker.read();
    }
  }

  // The parties hear of it in any order, while an old primary that still runs serves those that have not.
  const auto pass_time = [&](std::uint64_t most) {
    for (std::uint64_t ticks = job.draw(most); ticks > 0; --ticks) job.tick();
  };
  pass_time(5000);
  if (seed % 2 == 0) job.primary.reset();
  std::vector<std::function<void()>> events{[&] { job.replica->go_on_alone(); }};
  for (Worker& worker : job.workers) {
    events.insert(events.begin() + static_cast<std::ptrdiff_t>(job.draw(events.size() + 1)),
                  [&] { worker.line.use(std::move(worker.spare)); });
  }
  for (const auto& event : events) {
    event();
    pass_time(400);
  }
  job.finish();

  Worker& first = job.workers.front();
  const Exchange& weights = first.read();
  const Exchange& row =
      first.order({.table = sparse_table, .op = Op::look_up}, std::vector<Key>{7}, 2 * sizeof(float));
  job.finish();
  CHECK(only_value(weights) == 3 * rounds);
  CHECK(only_value(row) == 3 * rounds);
  for (const Worker& worker : job.workers) {
    CHECK(std::ranges::all_of(worker.exchanges, [](const Exchange& exchange) {
      if (exchange.header.offset == 0) return exchange.answer.verdict == Verdict::done;
      return exchange.answer.verdict == Verdict::invalid &&
             exchange.reason.find("no piece") != std::string::npos;
    }));
  }
}

TEST_CASE("a primary answers no change that its replica lacks, until that is out of the job") {
  Job job(0, Shard::Duty::primary);
  job.finish();
  const bool replica_took_over = GENERATE(false, true);
  replica_took_over ? job.replica->go_on_alone() : job.replica.reset();
  Worker& worker = job.workers.front();
  worker.push();
  for (int ticks = 0; ticks < 5000; ++ticks) job.tick();
  CHECK(!worker.line.is_idle());
  CHECK(!job.primary->failure().empty());

  replica_took_over ? worker.line.use(std::move(worker.spare)) : job.primary->go_on_alone();
  const Exchange& weights = worker.read();
  job.finish();
  CHECK(only_value(weights) == 1);
}

TEST_CASE("a read sees whole updates, and all of its own worker's") {
  const int seed = GENERATE(range(0, 20));
  CAPTURE(seed);
  Job job(seed, seed % 2 == 0 ? Shard::Duty::only_copy : Shard::Duty::primary);
  std::vector<std::pair<const Exchange*, float>> reads;
  for (Worker& worker : job.workers) {
    for (int pushes = 1; pushes <= 15; ++pushes) {
      worker.push();
      reads.emplace_back(&worker.read(), pushes);
    }
  }
  job.finish();
  CHECK(std::ranges::all_of(reads, [](const auto& read) { return only_value(*read.first) >= read.second; }));
}

TEST_CASE("pushes that arrive together are updates one after another, and keep no read waiting") {
  const int seed = GENERATE(range(0, 20));
  CAPTURE(seed);
  Job job(seed, Shard::Duty::only_copy);
  // Equal gradients move a weight by exactly the rate, if each has its own step's bias correction.
  constexpr std::uint32_t table = 2;
  constexpr int pushes = 40;
  job.workers.front().order({.table = table, .op = Op::declare},
                            std::vector{Declaration::of_dense(floats, AdamW{.weight_decay = 0})});
  job.finish();
  for (Worker& worker : std::span(job.workers).first(2)) {
    for (int push = 0; push < pushes; ++push)
      worker.order({.table = table, .op = Op::push}, std::vector<float>(floats, -1));
  }
  for (int ticks = 0; ticks < 30; ++ticks) job.tick();
  const Exchange& early =
      job.workers.back().order({.table = table, .op = Op::read}, {}, floats * sizeof(float));
  job.finish();
  const Exchange& last =
      job.workers.back().order({.table = table, .op = Op::read}, {}, floats * sizeof(float));
  job.finish();
  CHECK((only_value(early) >= 0 && only_value(early) < pushes));
  CHECK(only_value(last) == Approx(2 * pushes).margin(1e-3));
}

TEST_CASE("a shard's memory does not grow with its clients' queues, and a stopped one keeps no other out") {
  Job job(0, Shard::Duty::only_copy);
  job.finish();
  const std::size_t before = job.allocated_bytes;
  for (Worker& worker : job.workers) {
    for (int order = 0; order < 300; ++order) {
      worker.order({.table = sparse_table, .op = Op::look_up}, std::vector<Key>(100), 200 * sizeof(float));
    }
  }
  for (int ticks = 0; ticks < 100; ++ticks) job.tick();
  job.stopped = &job.workers.back();
  job.finish();
  CHECK(job.workers.front().finished > 300);
  CHECK(job.allocated_bytes == before);
}

TEST_CASE("an order that makes no sense is refused, and the next is served") {
  Job job(0, Shard::Duty::only_copy);
  Worker& worker = job.workers.front();
  const std::vector<float> three(3);
  const std::vector<std::pair<const Exchange*, std::string>> refused{
      {&worker.order({.table = 9, .op = Op::push}, three), "no such table"},
      {&worker.order({.table = dense_table, .op = Op::push, .offset = floats - 2}, three), "no piece"},
      {&worker.order({.table = dense_table, .op = Op::write, .array = 1}, three), "no piece"},
      {&worker.order({.table = dense_table, .op = Op::clear}), "no operation"},
      {&worker.order({.table = sparse_table, .op = Op::push}, three), "no whole items"},
      {&worker.order({.table = 2, .op = Op::declare}, three), "description"},
      {&worker.order({.table = sparse_table, .op = Op::look_up}, std::vector<Key>(2), sizeof(float)), ""},
      {&worker.order({.table = dense_table, .op = Op::read, .offset = ~std::uint64_t{0}}, {}, sizeof(float)),
       ""},
  };
  worker.push();
  const Exchange& weights = worker.read();
  job.finish();
  for (const auto& [exchange, reason] : refused) {
    CAPTURE(exchange->header.sequence, exchange->reason);
    CHECK(
        (exchange->answer.verdict == Verdict::invalid && exchange->reason.find(reason) != std::string::npos));
  }
  CHECK(only_value(weights) == 1);
}

TEST_CASE("tables go with their client's last link") {
  Job job(0, Shard::Duty::only_copy);
  job.finish();
  const std::size_t staying = GENERATE(0, 1);
  for (std::size_t rank = staying; rank < job.workers.size(); ++rank) job.workers.at(rank).line.cancel();
  for (int ticks = 0; ticks < 500; ++ticks) job.tick();
  Worker& late = job.workers.back();
  late.line.use(job.admit(*job.primary, 7));
  const Exchange& read = late.read();
  job.finish();
  CHECK(read.answer.verdict == (staying > 0 ? Verdict::done : Verdict::invalid));
}

}  // namespace
}  // namespace gradwire::ps
