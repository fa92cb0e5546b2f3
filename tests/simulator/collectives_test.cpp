// What the engine computes, for 1 to 17 ranks and in any order of events.

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <map>
#include <numeric>
#include <set>

#include "simulator/trial.hpp"
#include "support/catch.hpp"

namespace gradwire::simulator {
namespace {

constexpr std::size_t most_ranks = 17;
/// So many seeds in a row give each number of ranks with each algorithm.
constexpr std::size_t all_jobs = most_ranks * algorithm_names.size();

Setup setup_for(std::uint64_t seed, Random& random) {
  Setup setup = Setup::drawn(static_cast<int>(1 + seed % most_ranks), random);
  setup.algorithm = static_cast<Algorithm>(seed % algorithm_names.size());
  return setup;
}

/// All calls are queued at once, so quick ranks run ahead of slow ones.
std::string first_shortfall(Job& job, const std::vector<Case>& cases, Random& random) {
  std::deque<Trial> trials;
  for (const Case& each : cases) trials.emplace_back(each, job.size(), random).start(job);
  const bool has_ended = job.run_until_idle();
  const std::optional<Fault>& fault = job[0].record().fault;
  for (const Trial& trial : trials) {
    if (const std::string found = trial.shortfall(); !found.empty())
      return fault ? found + ": " + fault->message : found;
  }
  return has_ended ? "" : "the job hangs";
}

TEST_CASE("the usual seeds give every algorithm on 1 to 17 ranks, and all kinds of hosts") {
  std::set<std::pair<int, Algorithm>> jobs;
  std::set<std::pair<Algorithm, int>> layouts;
  for (std::uint64_t seed = 0; seed < all_jobs; ++seed) {
    Random random(seed);
    const Setup setup = setup_for(seed, random);
    jobs.emplace(setup.size(), setup.algorithm);
    const auto hosts = std::ssize(std::set(setup.hosts.begin(), setup.hosts.end()));
    if (setup.size() > 2) layouts.emplace(setup.algorithm, hosts == 1 ? 0 : hosts < setup.size() ? 1 : 2);
  }
  CHECK(jobs.size() == all_jobs);
  CHECK(layouts.size() == 3 * algorithm_names.size());
}

TEST_CASE("every collective, type and op is right with every algorithm, at awkward counts") {
  const std::uint64_t seed = GENERATE(from_range(seeds(all_jobs)));
  Random random(seed);
  Job job(setup_for(seed, random));
  INFO(replay(seed) << ": " << job.setup().text());

  std::vector<Case> cases{Case{}};
  for (const Form form : forms) {
    for (int index = 0; index < dtypes * (form.reduces() ? reduce_ops : 1); ++index) {
      Case next{form, static_cast<DType>(index % dtypes), static_cast<ReduceOp>(index / dtypes)};
      next.draw_shape(next.draw_small_count(job.size(), random), job.size(), random);
      cases.push_back(next);
      std::swap(cases.back(), cases[random.below(cases.size())]);
    }
  }
  REQUIRE_THAT(first_shortfall(job, cases, random), Catch::Matchers::Equals(""));
}

/// A call with a block, or a buffer, at the edge of what one message or one group of them holds.
Case draw_large_case(Form form, int ranks, std::size_t bytes_for_all, Random& random) {
  Case large{form, static_cast<DType>(random.below(dtypes))};
  if (form.reduces()) large.op = static_cast<ReduceOp>(random.below(reduce_ops));
  if (form.reduces() && random.one_in(2)) {  // partial results are wider, and their slices shorter
    large.dtype = random.among(std::array{DType::int8, DType::uint32, DType::float16, DType::bfloat16});
    large.op = ReduceOp::average;
  }
  const std::size_t element = size_of(large.dtype);
  const std::size_t slice =
      max_slice_bytes / element / (form.reduces() ? Arithmetic::of(large.dtype, large.op).widening : 1);
  const auto size = static_cast<std::size_t>(ranks);
  const std::size_t group = slices_at_a_time * slice;
  const std::size_t blocks = !form.has_blocks() && random.one_in(2) ? size : 1;
  const std::size_t room = bytes_for_all / element / size / (form.has_blocks() && !form.is_uneven ? size : 1);
  // The short ones make a range of several blocks take several messages.
  std::vector<std::size_t> edges{max_one_step_bytes / element / size};
  for (const std::size_t edge :
       {slice / 5, slice / 3, slice / 2, slice, 2 * slice, group, group + slice, 2 * group})
    edges.push_back(edge * blocks);
  std::erase_if(edges, [&](std::size_t edge) { return edge > room; });
  const std::size_t edge = edges.empty() ? room : std::max(random.among(edges), random.among(edges));
  const std::size_t line = cache_line / element;
  large.draw_shape(
      random.among(std::array{edge - 1, edge, edge + 1, edge + line, edge + random.below(edge / 4)}), ranks,
      random);
  // Only a few uneven blocks stay large.
  std::size_t left = 2 * room * (form.collective == Collective::alltoall ? size : 1);
  for (std::size_t index = 0, first = random.word() % 289; index < large.counts.size(); ++index) {
    std::size_t& count = large.counts[(first + index) % large.counts.size()];
    if (count > left) count %= 1000;
    left -= std::min(left, count);
  }
  return large;
}

std::vector<Case> draw_large_cases(std::uint64_t seed, int ranks, Random& random) {
  const std::size_t bytes_for_all = std::size_t{seed < all_jobs ? 12U : 64U} << 20;
  std::vector<Case> cases;
  for (const Form form : {forms[0], random.among(forms), random.among(forms), random.among(forms)})
    cases.push_back(draw_large_case(form, ranks, bytes_for_all, random));
  // An allreduce's blocks get to a second group only in a buffer this large.
  const std::size_t group = slices_at_a_time * max_slice_bytes;
  const auto size = static_cast<std::size_t>(ranks);
  if (size * size * group <= bytes_for_all)
    cases.push_back({forms[0], DType::int32, ReduceOp::sum, 0, size * (group / 4 + 100)});
  if (size * size * group / 4 <= 2 * bytes_for_all)
    cases.push_back({forms[0], DType::int8, ReduceOp::average, 0, size * (group / 4 + 100)});
  return cases;
}

enum class Cut : std::uint8_t { groups, split_range };

/// How rank 0 would cut an allreduce into messages, if all ranks were on one host.
std::set<Cut> cuts_of(const Case& allreduce, const Setup& setup) {
  Topology topology{.size = setup.size(), .hosts = {std::vector<int>(setup.size())}};
  std::iota(topology.hosts[0].begin(), topology.hosts[0].end(), 0);
  Planner planner(topology);
  Bytes values(allreduce.count * size_of(allreduce.dtype));
  const Call call{{.collective = Collective::allreduce, .algorithm = setup.algorithm}, {values}};
  const Pass& pass = *planner.plan(call, Arithmetic::of(allreduce.dtype, allreduce.op))[0];
  const std::size_t block = pass.source.largest_block;
  std::set<Cut> cuts;
  if (block > slices_at_a_time * pass.slice_limit()) cuts.insert(Cut::groups);
  for (const Round& round : pass.schedule->rounds) {
    if (2 * block <= pass.slice_limit() && round.send.count() * block > pass.slice_limit())
      cuts.insert(Cut::split_range);
  }
  return cuts;
}

TEST_CASE("the usual seeds give every form of large call, and every way to cut one") {
  std::set<std::pair<Collective, bool>> seen_forms;
  std::map<Algorithm, std::set<Cut>> cuts;
  for (std::uint64_t seed = 0; seed < all_jobs; ++seed) {
    Random random(seed);
    const Setup setup = setup_for(seed, random);
    const std::vector<Case> cases = draw_large_cases(seed, setup.size(), random);
    if (setup.size() <= 2) continue;
    for (const Case& each : cases) {
      seen_forms.emplace(each.form.collective, each.form.is_uneven);
      if (each.form.collective == Collective::allreduce) cuts[setup.algorithm].merge(cuts_of(each, setup));
    }
  }
  CHECK(seen_forms.size() == forms.size());
  CHECK(cuts[Algorithm::halving].contains(Cut::split_range));
  for (const auto& [algorithm, seen] : cuts) {
    INFO(algorithm_names.at(static_cast<std::size_t>(algorithm)));
    CHECK(seen.contains(Cut::groups));
  }
}

TEST_CASE("calls are right around the edges of slices and of groups of slices") {
  const std::uint64_t seed = GENERATE(from_range(seeds(all_jobs)));
  Random random(seed);
  Job job(setup_for(seed, random));
  INFO(replay(seed) << ": " << job.setup().text());
  for (const Case& large : draw_large_cases(seed, job.size(), random))
    REQUIRE_THAT(first_shortfall(job, {large, Case::drawn(job.size(), random)}, random),
                 Catch::Matchers::Equals(""));
}

using Floats = std::vector<float>;

/// Their sums depend on the order, and their minima on which zero or NaN comes first.
Floats draw_rough_floats(std::size_t count, Random& random) {
  Floats values(count);
  for (std::size_t index = 0; index < count; ++index) {
    const std::uint64_t word = random.word();
    values[index] = index % 16 == 0   ? std::bit_cast<float>(static_cast<std::uint32_t>(word) | 0x7fc00000U)
                    : index % 16 == 1 ? std::bit_cast<float>(static_cast<std::uint32_t>(word) & 0x80000000U)
                                      : std::ldexp(unit_interval(word) - 0.5F, random.below(12));
  }
  return values;
}

bool have_same_bits(const Floats& one, const Floats& other) {
  return std::ranges::equal(std::as_bytes(std::span(one)), std::as_bytes(std::span(other)));
}

std::vector<Floats> allreduced(const Setup& setup, std::vector<Floats> buffers, ReduceOp op) {
  Job job(setup);
  for (int rank = 0; rank < job.size(); ++rank)
    job[rank].start(
        {.collective = Collective::allreduce, .values = Buffer(std::span(buffers[rank])), .op = op});
  REQUIRE(job.run_until_idle());
  REQUIRE_FALSE(job[0].record().fault);
  return buffers;
}

bool is_close_to_sum(const Floats& result, const std::vector<Floats>& inputs) {
  for (std::size_t index = 0; index < result.size(); ++index) {
    double sum = 0;
    double size = 0;
    for (const Floats& input : inputs) sum += input[index], size += std::abs(input[index]);
    const bool is_close =
        std::abs(result[index] - sum) <= size * static_cast<double>(inputs.size()) * 0x1p-24;
    if (std::isnan(sum) ? !std::isnan(result[index]) : !is_close) return false;
  }
  return true;
}

TEST_CASE("results that depend on the order have the same bits on all ranks, whatever the timing") {
  const std::uint64_t seed = GENERATE(from_range(seeds(all_jobs)));
  Random random(seed);
  Setup setup = setup_for(seed, random);
  INFO(replay(seed) << ": " << setup.text());
  const ReduceOp op = random.among(std::array{ReduceOp::sum, ReduceOp::sum, ReduceOp::min, ReduceOp::max});
  const std::size_t count = random.among(std::array{50, 1500, 20'000});
  std::vector<Floats> inputs(setup.size());
  for (Floats& input : inputs) input = draw_rough_floats(count, random);

  const std::vector<Floats> first = allreduced(setup, inputs, op);
  setup.draw_timing(random);
  const std::vector<Floats> second = allreduced(setup, inputs, op);
  for (int rank = 0; rank < setup.size(); ++rank) {
    REQUIRE(have_same_bits(first[rank], first[0]));
    REQUIRE(have_same_bits(second[rank], first[0]));
  }
  if (op == ReduceOp::sum) REQUIRE(is_close_to_sum(first[0], inputs));
}

}  // namespace
}  // namespace gradwire::simulator
