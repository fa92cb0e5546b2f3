#include "benchmarks/collective_report.hpp"

#include <fmt/core.h>

#include <cstdint>
#include <cstdio>

#include <gradwire/trainer.hpp>

#include "base/fail.hpp"
#include "benchmarks/collective_meter.hpp"
#include "collective/backstage.hpp"

namespace gradwire::bench {
namespace {

/// Prints on rank 0 alone, and keeps the totals.
class Report {
 public:
  Report(const Communicator& world, const CollectiveKind& kind, const CollectiveOptions& options,
         Device device)
      : world_(world), kind_(kind), options_(options), device_(device) {}

  void table_head() const {
    print(fmt::format("# {} over {}, {} memory, median of each size's calls\n#", kind_.name,
                      world_.transport(device_), options_.memory));
    for (int rank = 0; rank < world_.size(); ++rank) print("#  " + world_.describe(rank));
    print(fmt::format("#\n#{:53}{:^31}  {:^31}", "", "out-of-place", "in-place"));
    const std::string names = columns("time", "algbw", "busbw", "#wrong");
    const std::string units = columns("(us)", "(GB/s)", "(GB/s)", "");
    print(fmt::format("#{:>11}  {:>12}  {:>8}  {:>6}  {:>6}{}{}", "size", "count", "type", "redop", "root",
                      names, names));
    print(fmt::format("#{:>11}  {:>12}{:26}{}{}", "(B)", "(elements)", "", units, units));
  }

  void table_row(const Case& test, const Measurement& out_of_place,
                 const std::optional<Measurement>& in_place) {
    print(fmt::format("{:12}  {:12}  {:>8}  {:>6}  {:6}{}{}", test.bytes, test.count, test.dtype_name,
                      test.op_name, test.root, tally(test, out_of_place),
                      in_place ? tally(test, *in_place) : columns("N/A", "N/A", "N/A", "N/A")));
  }

  void table_foot() const {
    print(fmt::format("# Out of bounds values : {} {}", wrong_, wrong_ == 0 ? "OK" : "FAILED"));
    print(fmt::format("# Avg bus bandwidth    : {:g}", bus_bandwidth_sum_ / results_));
  }

  void json_line(const Case& test, Placement placement, const Measurement& result) {
    wrong_ += result.wrong.value_or(0);
    print(fmt::format(
        R"({{"collective": "{}", "ranks": {}, "bytes": {}, "type": "{}", "op": "{}", "root": {}, )"
        R"("memory": "{}", "in_place": {}, "time_us": {:.3f}, "wrong": {}, "staged_bytes": {}, )"
        R"("transport": "{}"}})",
        kind_.name, world_.size(), test.bytes, test.dtype_name, test.op_name, test.root, options_.memory,
        placement == Placement::in_place, result.seconds * 1e6,
        result.wrong ? std::to_string(*result.wrong) : "null", result.staged_bytes,
        world_.transport(device_)));
  }

  [[nodiscard]] std::int64_t wrong() const { return wrong_; }

 private:
  static std::string columns(std::string_view time, std::string_view algbw, std::string_view busbw,
                             std::string_view wrong) {
    return fmt::format("  {:>7}  {:>6}  {:>6}  {:>6}", time, algbw, busbw, wrong);
  }

  std::string tally(const Case& test, const Measurement& result) {
    const double microseconds = result.seconds * 1e6;
    const double bandwidth = test.bytes == 0 ? 0 : static_cast<double>(test.bytes) / result.seconds / 1e9;
    const double bus_bandwidth = bandwidth * kind_.bus_factor(world_.size());
    wrong_ += result.wrong.value_or(0);
    bus_bandwidth_sum_ += bus_bandwidth;
    ++results_;
    return columns(fmt::format("{:.{}f}", microseconds, microseconds < 1e4 ? 2 : 0),
                   fmt::format("{:.2f}", bandwidth), fmt::format("{:.2f}", bus_bandwidth),
                   result.wrong ? std::to_string(*result.wrong) : "N/A");
  }

  void print(const std::string& line) const {
    if (world_.rank() != 0) return;
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }

  const Communicator& world_;
  const CollectiveKind& kind_;
  const CollectiveOptions& options_;
  Device device_;
  std::int64_t wrong_ = 0;
  double bus_bandwidth_sum_ = 0;
  int results_ = 0;
};

Communicator join(const CollectiveOptions& options) {
  ConnectOptions settings{.algorithm = options.algorithm};
  if (options.timeout_seconds > 0) settings.stall_timeout = Seconds(options.timeout_seconds);
  return Communicator::connect(settings);
}

}  // namespace

void report_collective(const CollectiveKind& kind, CollectiveOptions options) {
  Communicator world = join(options);
  if (Backstage::stand_by_if_server(world)) return;
  const std::vector<Case> cases = list_cases(kind, options, world.size());
  if (!kind.has_data) options.max_bytes = 1;
  const Device device = kind.has_data ? choose_device(world, options.device).device : Device::cpu();
  const Placement usual =
      kind.places == CollectiveKind::Places::out_of_place ? Placement::out_of_place : Placement::in_place;
  CollectiveMeter meter(world, kind, options, device);
  Report report(world, kind, options, device);

  if (!options.json) report.table_head();
  for (int cycle = 0; cycle < options.cycles; ++cycle) {
    for (const Case& test : cases) {
      if (options.json) {
        report.json_line(test, usual, *meter.measure(test, usual));
      } else {
        const Measurement out_of_place = *meter.measure(test, Placement::out_of_place);
        report.table_row(test, out_of_place, meter.measure(test, Placement::in_place));
      }
    }
  }
  if (!options.json) report.table_foot();
  if (report.wrong() > 0) fail<Error>("{} left {} wrong elements", kind.name, report.wrong());
}

}  // namespace gradwire::bench
