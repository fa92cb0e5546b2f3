#include <algorithm>
#include <filesystem>
#include <map>
#include <random>

#include "base/memory_room.hpp"
#include "ps/rows_support.hpp"
#include "ps/sparse/key_numbers.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace gradwire::ps {
namespace {

constexpr std::uint64_t mebibyte = 1 << 20;

void push_ones(SparseShard& shard, const std::vector<Key>& keys, std::int64_t width, std::int64_t step) {
  shard.update(keys, std::vector<float>(keys.size() * width, 1).data(), {.lr = 1, .step = step});
}

TEST_CASE("at every size, a table takes little more than its keys, rows and state") {
  const auto [options, payload, most] = GENERATE(table<SparseOptions, int, double>({
      {{.width = 16, .optimizer = SGD{}}, 72, 1.2},
      {{.width = 1, .optimizer = FTRL{}}, 20, 1.36},
  }));
  SparseShard shard(options);
  push_ones(shard, {1, 2, 3}, options.width, 1);
  CHECK(shard.counts().bytes < 1000);
  constexpr std::size_t batch = 50'000;
  double worst = 0;
  for (std::size_t rows = batch; rows <= 30 * batch; rows += batch) {
    push_ones(shard, key_range(rows - batch, batch), options.width, 1);
    REQUIRE(shard.counts().rows == rows);
    if (rows >= 1'000'000)
      worst = std::max(worst, static_cast<double>(shard.counts().bytes) / (rows * payload));
  }
  CHECK(worst > 1);
  CHECK(worst < most);
}

TEST_CASE("a stream of new keys runs in bounded memory if they age, and loses no live row") {
  const std::int64_t width = GENERATE(1, 12);
  SparseShard shard({.width = width, .optimizer = SGD{}, .initial_range = 0, .max_age = 49});
  constexpr std::size_t batch = 2000;
  constexpr Key stride = Key{1} << 40U;
  constexpr std::int64_t steps = 400;
  for (std::int64_t step = 1; step <= steps; ++step) {
    push_ones(shard, key_range(step * batch * stride, batch, stride), width, step);
  }
  CHECK(shard.counts().rows < 60 * batch);
  CHECK(shard.counts().bytes < 70 * batch * (16 + 4 * width + 12));
  const std::vector<float> rows =
      rows_of(shard, key_range((steps - 59) * batch * stride, 60 * batch, stride), width);
  const auto first_alive = rows.begin() + 9 * batch * width;
  CHECK(std::all_of(rows.begin(), first_alive, [](float weight) { return weight == 0; }));
  CHECK(std::all_of(first_alive, rows.end(), [](float weight) { return weight == -1; }));
}

TEST_CASE("a row that a step has pulled is still there for its update") {
  SparseShard shard({.width = 1, .optimizer = SGD{}, .initial_range = 0, .max_age = 1});
  for (const std::int64_t step : {1, 3, 5, 7}) push_ones(shard, {42}, 1, step);
  CHECK(rows_of(shard, {42}, 1).front() == -4);
  push_ones(shard, {42}, 1, 10);
  CHECK(rows_of(shard, {42}, 1).front() == -1);
}

TEST_CASE("staging all of a table in small pieces takes no room for new rows") {
  SparseShard shard({.optimizer = SGD{}});
  push_ones(shard, key_range(0, 100'000), 16, 1);
  const std::uint64_t before = shard.counts().bytes;
  const std::vector<float> ones(16'000, 1);
  for (Key first = 0; first < 100'000; first += 1000) shard.stage(1, key_range(first, 1000), ones.data());
  CHECK(shard.counts().bytes < before + before / 10);
}

TEST_CASE("a full shard refuses new keys, serves its own, and reuses the room of forgotten ones") {
  SparseShard shard({.optimizer = SGD{}, .initial_range = 0, .max_age = 5, .max_shard_bytes = mebibyte});
  CHECK_THAT(error_of<OutOfMemory>([&] { push_ones(shard, key_range(0, 20'000), 16, 1); }),
             has_text("max_shard_bytes is 1048576"));
  CHECK(shard.counts().bytes == 0);

  const std::vector<Key> own = key_range(0, 10'000);
  const std::vector<Key> others = key_range(10'000, 10'000);
  const std::vector<float> ones(others.size() * 16, 1);
  push_ones(shard, own, 16, 1);
  CHECK_THROWS_AS(push_ones(shard, key_range(5'000, 10'000), 16, 2), OutOfMemory);
  CHECK_THROWS_AS(shard.stage(1, others, ones.data()), OutOfMemory);
  shard.stage(1, own, ones.data());
  shard.commit(1, {.lr = 1, .step = 2});
  CHECK((rows_of(shard, own, 16) == std::vector<float>(ones.size(), -2)));
  CHECK(shard.counts().rows == own.size());

  push_ones(shard, others, 16, 9);
  CHECK((rows_of(shard, others, 16) == std::vector<float>(ones.size(), -1)));
  shard.clear();
  CHECK(shard.counts().bytes == 0);
}

TEST_CASE("records that no scan can have given are refused") {
  const SparseOptions options{.width = 2};
  SparseShard shard(options);
  const std::vector<std::byte> negative(record_bytes(options), std::byte{0xff});
  CHECK_THAT(error_of([&] { shard.restore(std::span(negative).first(9)); }),
             has_text("9 bytes are not records"));
  CHECK_THAT(error_of([&] { shard.restore(negative); }), has_text("cannot have the stamp -1"));
  CHECK_THAT(error_of([&] { records_of(shard, 0, 8); }), has_text("hold no record"));
}

TEST_CASE("keys are numbered in order of first appearance") {
  KeyNumbers numbering;
  std::mt19937_64 random(1);
  for (const std::size_t count : {5000, 0, 3, 70, 20'000}) {
    numbering.clear();
    std::map<Key, std::uint32_t> expected;
    for (int call = 0; call < 3; ++call) {
      std::vector<Key> keys(count);
      for (Key& key : keys) key = Key{0} - ((random() % (count + 1)) << (20U * call));
      std::vector<std::uint32_t> numbers(count);
      numbering.number(keys, numbers);
      int wrong = 0;
      for (std::size_t i = 0; i < count; ++i) {
        wrong += numbers[i] != expected.emplace(keys[i], expected.size()).first->second ||
                 numbering.distinct()[numbers[i]] != keys[i];
      }
      CHECK(wrong == 0);
      CHECK(numbering.distinct().size() == expected.size());
    }
  }
}

TEST_CASE("the room in memory is the tightest of the host and its cgroups, less a reserve") {
  const Scratch root;
  const auto write = [&](const std::string& name, const std::string& content) {
    std::filesystem::create_directories((root / name).parent_path());
    root.write(name, content);
  };
  const auto mebibytes = [](std::uint64_t count) { return std::to_string(count * mebibyte) + "\n"; };
  CHECK(memory_room(root.path()).bytes == UINT64_MAX);

  write("proc/meminfo", "MemTotal:  8388608 kB\nMemFree:  1024 kB\nMemAvailable:  4194304 kB\n");
  CHECK(memory_room(root.path()).bytes == (4096 - 256) * mebibyte);
  CHECK(memory_room(root.path()).where == "this host");

  write("proc/self/cgroup", "4:memory:/docker/abc\n0::/job/task\n");
  write("sys/fs/cgroup/job/task/memory.max", "max\n");
  write("sys/fs/cgroup/job/task/memory.current", mebibytes(1));
  write("sys/fs/cgroup/job/memory.max", mebibytes(2048));
  write("sys/fs/cgroup/job/memory.current", mebibytes(1000));
  write("sys/fs/cgroup/job/memory.stat",
        "anon 5\nactive_file " + mebibytes(100) + "inactive_file " + mebibytes(200));
  CHECK(memory_room(root.path()).bytes == (2048 - 700 - 64) * mebibyte);
  CHECK(memory_room(root.path()).where == "the cgroup /job");

  write("sys/fs/cgroup/memory/memory.limit_in_bytes", mebibytes(256));
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", mebibytes(200));
  write("sys/fs/cgroup/memory/memory.stat", "inactive_file 7\ntotal_inactive_file " + mebibytes(10));
  CHECK(memory_room(root.path()).bytes == (256 - 190 - 16) * mebibyte);
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", mebibytes(300));
  CHECK(memory_room(root.path()).bytes == 0);

  CHECK_NOTHROW(require_host_memory(mebibyte, "a row"));
  CHECK_THAT(error_of<OutOfMemory>([] { require_host_memory(mebibyte << 30U, "a table"); }),
             has_text("a table: 1125899906842624 bytes are more than"));
}

}  // namespace
}  // namespace gradwire::ps
