#include "benchmarks/p2p.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "collective/backstage.hpp"
#include "diagnose/mesh.hpp"
#include "diagnose/meter.hpp"

namespace gradwire::bench {
namespace {

using diagnose::Line;
using diagnose::Meter;
using diagnose::Team;

constexpr Meter::End sender = Meter::End::first;

struct Result {
  std::size_t bytes = 0;
  double latency = 0;
  std::size_t messages = 0;
  double stream_seconds = 0;
  std::uint64_t wrong = 0;
  std::uint64_t staged_bytes = 0;

  [[nodiscard]] double messages_per_s() const { return static_cast<double>(messages) / stream_seconds; }
  [[nodiscard]] double gigabytes_per_s() const { return messages_per_s() * static_cast<double>(bytes) / 1e9; }
};

/// As many as were asked for, or else as fill a quarter of a second at the pace that `trial` finds.
template <class Trial>
std::size_t repetitions(const P2pOptions& options, const Trial& trial) {
  constexpr double seconds = 0.25;
  if (options.iterations > 0) return options.iterations;
  return static_cast<std::size_t>(std::clamp(seconds / trial(), 5.0, 100'000.0));
}

Result measure(Meter& meter, std::size_t bytes, const P2pOptions& options) {
  Result result{bytes};
  meter.refill(bytes);
  if (options.warmup_iterations > 0) meter.latency(bytes, options.warmup_iterations);
  result.latency = meter.latency(bytes, repetitions(options, [&] { return 2 * meter.latency(bytes, 1); }));
  if (options.check) result.wrong += meter.count_wrong(Meter::End::second, bytes);

  meter.refill(bytes);  // or what the round trips left would pass the check
  const std::size_t trial = std::clamp<std::size_t>((std::size_t{1} << 20U) / (bytes + 1), 1, options.window);
  result.messages =
      repetitions(options, [&] { return meter.stream(sender, bytes, trial) / static_cast<double>(trial); });
  result.stream_seconds = meter.stream(sender, bytes, result.messages);
  if (options.check) result.wrong += meter.count_wrong(sender, bytes);
  result.staged_bytes = meter.staged_bytes(sender);
  return result;
}

std::string table_head(const Team& team, std::string_view transport, const std::string& route,
                       const P2pOptions& options) {
  constexpr std::string_view columns = "#{:>11}  {:>10}  {:>9}  {:>10}  {:>12}  {:>6}";
  return fmt::format("# p2p over {}{}, {} memory, {} transfers in flight\n#  from {}\n#  to   {}\n#\n{}\n{}",
                     transport, route.empty() ? "" : " (" + route + ")", options.memory, options.window,
                     team.roster().describe(0), team.roster().describe(1),
                     fmt::format(columns, "size", "latency", "bandwidth", "messages", "staged", "#wrong"),
                     fmt::format(columns, "(B)", "(us)", "(GB/s)", "(1/s)", "(B)", ""));
}

std::string table_row(const Result& result, const P2pOptions& options) {
  return fmt::format("{:12}  {:10.2f}  {:9.4f}  {:10.0f}  {:12}  {:>6}", result.bytes, result.latency * 1e6,
                     result.gigabytes_per_s(), result.messages_per_s(), result.staged_bytes,
                     options.check ? std::to_string(result.wrong) : "N/A");
}

std::string json_line(const Result& result, std::string_view transport, const std::string& route,
                      const P2pOptions& options) {
  return fmt::format(
      R"({{"collective": "p2p", "ranks": 2, "bytes": {}, "memory": "{}", "time_us": {:.3f}, )"
      R"("gigabytes_per_s": {:.6g}, "messages": {}, "window": {}, "wrong": {}, "staged_bytes": {}, )"
      R"("transport": "{}", "route": {:?}}})",
      result.bytes, options.memory, result.latency * 1e6, result.gigabytes_per_s(), result.messages,
      options.window, options.check ? std::to_string(result.wrong) : "null", result.staged_bytes, transport,
      route);
}

void print(const Team& team, const std::string& text) {
  if (team.rank() != 0) return;
  fmt::print("{}\n", text);
  std::fflush(stdout);
}

/// Returns the number of wrong bytes.
std::uint64_t sweep(const Team& team, Transport& transport, std::unique_ptr<Link> link,
                    const P2pOptions& options) {
  const diagnose::Buffers buffers = options.memory == "registered"
                                        ? diagnose::Buffers(options.max_bytes, transport)
                                        : diagnose::Buffers(options.max_bytes);
  Meter meter(std::move(link), buffers,
              {.end = team.rank() == 0 ? Meter::End::first : Meter::End::second,
               .patience = team.config().peer_timeout,
               .window = options.window,
               .crowded = team.roster().is_crowded(team.rank())});
  const std::string route = meter.route();
  if (!options.json) print(team, table_head(team, transport.name(), route, options));
  std::uint64_t wrong = 0;
  for (const std::size_t bytes : list_sizes(options)) {
    const Result result = measure(meter, bytes, options);
    wrong += result.wrong;
    print(team,
          options.json ? json_line(result, transport.name(), route, options) : table_row(result, options));
  }
  return wrong;
}

// Ranks that differ would wait for each other's messages, or take one kind for another.
void check_agreement(Team& team, const P2pOptions& options) {
  const std::vector<std::string> flags = team.exchange(fmt::format(
      "-b {} -e {} -i {} -f {} -n {} -w {} -c {:d}", options.min_bytes, options.max_bytes, options.step_bytes,
      options.step_factor, options.iterations, options.warmup_iterations, options.check));
  if (flags[0] != flags[1]) fail<Mismatch>("p2p: rank 0 has `{}`, but rank 1 has `{}`", flags[0], flags[1]);
}

/// The links that work. It is an error if there is none.
std::vector<Line> connect(Team& team, diagnose::Mesh& mesh, const std::vector<Omission>& omissions) {
  std::vector<Line> lines;
  for (const std::string_view transport : mesh.transports()) {
    if (mesh.joins(transport, 0, 1)) lines.push_back({transport, 1 - team.rank()});
  }
  mesh.connect(lines, team.config().peer_timeout);

  std::string own;
  for (const Omission& omission : omissions) {
    if (omission.absent && !lines.empty()) continue;
    own += fmt::format(". Rank {} cannot use {}: {}", team.rank(), omission.transport, omission.reason);
  }
  for (const Line& line : lines) {
    if (!line.failure.empty()) own += fmt::format(". The {} link fails: {}", line.transport, line.failure);
  }
  const std::string obstacles = fmt::format("{}", fmt::join(team.exchange(own), ""));
  std::erase_if(lines, [](const Line& line) { return !line.link; });
  if (lines.empty()) {
    fail<Error>("p2p: the transport {} does not join {} and {}{}", team.config().transport,
                team.roster().describe(0), team.roster().describe(1), obstacles);
  }
  if (team.rank() == 0 && !obstacles.empty())
    log(LogLevel::warning, "p2p: a transport is left out{}", obstacles);
  return lines;
}

}  // namespace

void run_p2p(const P2pOptions& options) {
  list_sizes(options);  // fails before anybody has waited
  const JobConfig config = JobConfig::from({});
  if (const int ranks = config.identity.workers(); ranks != 2 && config.part == Part::member) {
    fail("p2p needs two ranks, and this job has {}. Try: gradwire run -n 2 -- gradwire-bench p2p", ranks);
  }
  Team team;
  if (Backstage::stand_by_if_server(team.world())) return;
  check_agreement(team, options);
  std::vector<Omission> omissions;
  diagnose::Mesh mesh(team, open_carriers(team.config().transport, team.setup(), omissions));
  std::uint64_t wrong = 0;
  for (Line& line : connect(team, mesh, omissions)) {
    try {
      wrong += sweep(team, mesh.transport(line.transport), std::move(line.link), options);
    } catch (const Error& error) {
      fail<Error>("p2p over {} with {}: {}", line.transport, team.roster().describe(line.peer), error.what());
    }
    team.world().barrier();
  }
  if (wrong > 0) fail<Error>("p2p: {} bytes arrived wrong", wrong);
}

}  // namespace gradwire::bench
