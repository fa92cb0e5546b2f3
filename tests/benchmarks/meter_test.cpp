// The benchmark's verdict on collectives that have been spoilt on purpose.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "benchmarks/collective_meter.hpp"
#include "support/catch.hpp"
#include "support/ranks.hpp"

using namespace gradwire;
using namespace gradwire::bench;

namespace {

constexpr int ranks = 3;
constexpr int root = 1;
constexpr std::int64_t block = 500;
constexpr int timed_calls_asked = 3;
// The last timed call, and as many more as were timed.
constexpr std::int64_t checked_calls = 1 + timed_calls_asked;

thread_local const CollectiveKind* genuine = nullptr;
thread_local int calls_made = 0;

using Call = decltype(CollectiveKind::call);

/// Calls `check` with the wrong elements that are found in each collective and placement, if `call` stands in
/// for the library's.
void for_each_verdict(Call call, void (*check)(std::int64_t wrong)) {
  CollectiveOptions options;
  options.min_bytes = options.max_bytes = ranks * block * sizeof(float);
  options.iterations = timed_calls_asked;
  options.warmup_iterations = 0;
  options.root = std::to_string(root);
  std::vector<std::pair<std::string_view, std::int64_t>> verdicts;
  testing::run_ranks(ranks, [&](Communicator& world) {
    for (const CollectiveKind& kind : collective_kinds()) {
      if (!kind.has_data) continue;
      genuine = &kind;
      CollectiveKind spoilt = kind;
      spoilt.call = call;
      CollectiveMeter meter(world, spoilt, options, Device::cpu());
      for (const Placement placement : {Placement::out_of_place, Placement::in_place}) {
        calls_made = 0;
        const auto result = meter.measure(list_cases(kind, options, ranks).at(0), placement);
        if (result && world.rank() == 0) verdicts.emplace_back(kind.name, result->wrong.value());
      }
    }
  });
  CHECK(verdicts.size() == 16);
  for (const auto& [name, wrong] : verdicts) {
    INFO(std::string(name));
    check(wrong);
  }
}

}  // namespace

TEST_CASE("the genuine collectives pass") {
  for_each_verdict([](Communicator& world, const Operands& of) { genuine->call(world, of); },
                   [](std::int64_t wrong) { CHECK(wrong == 0); });
}

TEST_CASE("one wrong element on another rank is counted") {
  for_each_verdict(
      [](Communicator& world, const Operands& of) {
        genuine->call(world, of);
        if (world.rank() == root) static_cast<float*>(of.output.data)[(root + 1) * block - 1] += 1;
      },
      [](std::int64_t wrong) { CHECK(wrong == checked_calls); });
}

TEST_CASE("a call that does nothing after its first time is caught") {
  for_each_verdict(
      [](Communicator& world, const Operands& of) {
        if (calls_made++ == 0) genuine->call(world, of);
      },
      [](std::int64_t wrong) { CHECK(wrong > block); });
}

TEST_CASE("blocks in one another's places are caught") {
  for_each_verdict(
      [](Communicator& world, const Operands& of) {
        genuine->call(world, of);
        const std::span output(static_cast<float*>(of.output.data), of.output.count);
        std::rotate(output.begin(), output.begin() + block, output.end());
      },
      [](std::int64_t wrong) { CHECK(wrong > checked_calls * block); });
}
