#include "benchmarks/allreduce.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <vector>

#include <gradwire/trainer.hpp>

#include "base/fail.hpp"
#include "benchmarks/pattern.hpp"
#include "benchmarks/timing.hpp"
#include "benchmarks/workspace.hpp"
#include "collective/backstage.hpp"

namespace gradwire::bench {
namespace {

struct Case {
  std::string_view dtype_name;
  DType dtype;
  std::string_view op_name;
  ReduceOp op;
  std::size_t count;

  [[nodiscard]] std::size_t bytes() const { return count * size_of(dtype); }
};

struct Result {
  double seconds = 0;
  /// Over all ranks.
  std::int64_t wrong = 0;
  /// In one call, on the rank that staged most.
  std::uint64_t staged_bytes = 0;
};

/// Collectives work in place, so out of place means a copy and then the call, timed together.
enum class Placement : bool { out_of_place, in_place };

std::vector<Case> list_cases(const AllreduceOptions& options) {
  const std::vector<std::size_t> sizes = list_sizes(options);
  std::vector<Case> cases;
  for (const auto& [dtype_name, dtype] : dtype_names) {
    if (options.dtype != dtype_name && options.dtype != "all") continue;
    for (const auto& [op_name, op] : op_names) {
      if (options.op != op_name && options.op != "all") continue;
      for (const std::size_t size : sizes)
        cases.push_back({dtype_name, dtype, op_name, op, size / size_of(dtype)});
    }
  }
  return cases;
}

class Meter {
 public:
  Meter(Communicator& world, const AllreduceOptions& options, Device device)
      : world_(world), options_(options), device_(device), memory_(make_workspace(world, options, device)) {}

  /// The way to a GPU is known only after a call.
  void warm_up() {
    world_.allreduce(
        {memory_->data(), std::min<std::size_t>(options_.max_bytes, 1024), DType::uint8, device_});
  }

  Result measure(const Case& test, Placement placement) {
    const Pattern pattern = load(test);
    for (int i = 0; i < options_.warmup_iterations; ++i) call(test, placement);
    std::vector<double> times(iterations(test));
    for (double& time : times) time = call(test, placement);
    std::int64_t wrong = count_wrong(pattern, test);

    // Once more with other values: data left over from an earlier call would have passed so far.
    const Pattern other = load(test);
    const std::uint64_t staged_before = world_.stats().staged_bytes;
    call(test, placement);
    const std::uint64_t staged = world_.stats().staged_bytes - staged_before;
    wrong += count_wrong(other, test);
    return {average(median(times)), reduce(wrong, ReduceOp::sum), reduce(staged, ReduceOp::max)};
  }

 private:
  Pattern load(const Case& test) {
    Pattern pattern(test.dtype, test.op, world_.rank(), world_.size(), seed_++);
    memory_->load(pattern, test.bytes());
    return pattern;
  }

  double call(const Case& test, Placement placement) {
    if (placement == Placement::in_place) memory_->refill(test.bytes());
    world_.barrier();
    return seconds_for([&] {
      if (placement == Placement::out_of_place) memory_->refill(test.bytes());
      world_.allreduce({memory_->data(), test.count, test.dtype, device_}, test.op);
    });
  }

  [[nodiscard]] std::size_t iterations(const Case& test) const {
    if (options_.iterations > 0) return options_.iterations;
    return std::clamp<std::size_t>((std::size_t{256} << 20U) / std::max<std::size_t>(test.bytes(), 1), 9,
                                   300);
  }

  [[nodiscard]] std::int64_t count_wrong(const Pattern& pattern, const Case& test) const {
    return options_.check ? pattern.count_wrong(memory_->result(test.bytes())) : 0;
  }

  double average(double seconds) {
    if (options_.average == 0) return seconds;
    if (options_.average == 1) return reduce(seconds, ReduceOp::sum) / world_.size();
    return reduce(seconds, options_.average == 2 ? ReduceOp::min : ReduceOp::max);
  }

  template <Element T>
  T reduce(T value, ReduceOp op) {
    world_.allreduce(std::span(&value, 1), op);
    return value;
  }

  Communicator& world_;
  const AllreduceOptions& options_;
  Device device_;
  std::unique_ptr<Workspace> memory_;
  std::uint64_t seed_ = 0;
};

/// Prints on rank 0 alone, and keeps the totals.
class Report {
 public:
  Report(const Communicator& world, const AllreduceOptions& options, Device device)
      : world_(world), options_(options), device_(device) {}

  void table_head() const {
    print(fmt::format("# allreduce over {}, {} memory, median of each size's calls\n#",
                      world_.transport(device_), options_.memory));
    for (int rank = 0; rank < world_.size(); ++rank) print("#  " + world_.describe(rank));
    print(fmt::format("#\n#{:53}{:^31}  {:^31}", "", "out-of-place", "in-place"));
    const std::string names = columns("time", "algbw", "busbw", "#wrong");
    const std::string units = columns("(us)", "(GB/s)", "(GB/s)", "");
    print(fmt::format("#{:>11}  {:>12}  {:>8}  {:>6}  {:>6}{}{}", "size", "count", "type", "redop", "root",
                      names, names));
    print(fmt::format("#{:>11}  {:>12}{:26}{}{}", "(B)", "(elements)", "", units, units));
  }

  void table_row(const Case& test, const Result& out_of_place, const Result& in_place) {
    print(fmt::format("{:12}  {:12}  {:>8}  {:>6}  {:6}{}{}", test.bytes(), test.count, test.dtype_name,
                      test.op_name, -1, tally(test, out_of_place), tally(test, in_place)));
  }

  void table_foot() const {
    print(fmt::format("# Out of bounds values : {} {}", wrong_, wrong_ == 0 ? "OK" : "FAILED"));
    print(fmt::format("# Avg bus bandwidth    : {:g}", bus_bandwidth_sum_ / results_));
  }

  void json_line(const Case& test, const Result& result) {
    wrong_ += result.wrong;
    print(fmt::format(
        R"({{"collective": "allreduce", "ranks": {}, "bytes": {}, "type": "{}", "op": "{}", "memory": "{}", )"
        R"("time_us": {:.3f}, "wrong": {}, "staged_bytes": {}, "transport": "{}"}})",
        world_.size(), test.bytes(), test.dtype_name, test.op_name, options_.memory, result.seconds * 1e6,
        options_.check ? std::to_string(result.wrong) : "null", result.staged_bytes,
        world_.transport(device_)));
  }

  [[nodiscard]] std::int64_t wrong() const { return wrong_; }

 private:
  static std::string columns(std::string_view time, std::string_view algbw, std::string_view busbw,
                             std::string_view wrong) {
    return fmt::format("  {:>7}  {:>6}  {:>6}  {:>6}", time, algbw, busbw, wrong);
  }

  std::string tally(const Case& test, const Result& result) {
    const double microseconds = result.seconds * 1e6;
    const double bandwidth = static_cast<double>(test.bytes()) / result.seconds / 1e9;
    const double bus_bandwidth = bandwidth * 2 * (world_.size() - 1) / world_.size();
    wrong_ += result.wrong;
    bus_bandwidth_sum_ += bus_bandwidth;
    ++results_;
    return columns(fmt::format("{:.{}f}", microseconds, microseconds < 1e4 ? 2 : 0),
                   fmt::format("{:.2f}", bandwidth), fmt::format("{:.2f}", bus_bandwidth),
                   options_.check ? std::to_string(result.wrong) : "N/A");
  }

  void print(const std::string& line) const {
    if (world_.rank() != 0) return;
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }

  const Communicator& world_;
  const AllreduceOptions& options_;
  Device device_;
  std::int64_t wrong_ = 0;
  double bus_bandwidth_sum_ = 0;
  int results_ = 0;
};

}  // namespace

void run_allreduce(const AllreduceOptions& options) {
  const std::vector<Case> cases = list_cases(options);
  Communicator world = Communicator::connect();
  if (Backstage::stand_by_if_server(world)) return;
  const Device device = choose_device(world, options.device).device;
  Meter meter(world, options, device);
  Report report(world, options, device);
  if (options.json) {
    for (const Case& test : cases) report.json_line(test, meter.measure(test, Placement::in_place));
  } else {
    meter.warm_up();
    report.table_head();
    for (const Case& test : cases) {
      const Result out_of_place = meter.measure(test, Placement::out_of_place);
      report.table_row(test, out_of_place, meter.measure(test, Placement::in_place));
    }
    report.table_foot();
  }
  if (report.wrong() > 0) fail<Error>("allreduce left {} wrong elements", report.wrong());
}

}  // namespace gradwire::bench
