#include "diagnose/survey.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <tuple>

#include "base/fail.hpp"
#include "diagnose/json.hpp"
#include "diagnose/judge.hpp"
#include "diagnose/meter.hpp"

namespace gradwire::diagnose {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t latency_bytes = 8;
constexpr std::size_t message_bytes = std::size_t{1} << 20U;
// Longer than the probe of an RDMA link, whose own account of a failure says more than a time-out.
constexpr Duration longest_patience = 8s;
// A rank's links for this many steps come up together. More would pin more memory than a job does.
constexpr std::size_t steps_at_once = 48;
// How long one burst of messages lasts, at first and for a link that seemed slow.
constexpr double quick_seconds = 0.01;
constexpr double thorough_seconds = 0.1;

/// Pairs of ranks that measure one transport at the same time.
struct Step {
  std::string_view transport;
  std::vector<std::pair<int, int>> pairs;
};

using LinkKey = std::tuple<std::string, int, int>;

LinkKey key_of(const Measurement& link) { return {link.transport, link.from_rank, link.to_rank}; }

template <class Wanted>
std::vector<Step> plan(const Mesh& mesh, const std::vector<Host>& hosts, const Wanted& wanted) {
  std::vector<Step> steps;
  const auto add = [&](Step step) {
    std::erase_if(step.pairs,
                  [&](const auto& pair) { return !wanted(step.transport, pair.first, pair.second); });
    if (!step.pairs.empty()) steps.push_back(std::move(step));
  };
  const std::vector<std::string_view> transports = mesh.transports();
  std::vector<std::pair<int, int>> within_hosts;
  for (const Host& host : hosts) {
    if (host.ranks.size() > 1) within_hosts.emplace_back(host.ranks[0], host.ranks[1]);
  }
  for (const std::string_view transport : transports) {
    if (mesh.stays_on_host(transport)) add({transport, within_hosts});
  }
  for (auto& round : round_robin(static_cast<int>(hosts.size()))) {
    for (auto& pair : round) pair = {hosts[pair.first].ranks[0], hosts[pair.second].ranks[0]};
    for (const std::string_view transport : transports) add({transport, round});
  }
  return steps;
}

double measure_latency(Meter& meter, double seconds) {
  const double trip = 2 * meter.latency(latency_bytes, 3);
  return meter.latency(latency_bytes, static_cast<std::size_t>(std::clamp(seconds / trip, 3.0, 1000.0)));
}

// Bursts grow until one lasts `seconds`. Noise only ever slows one down, so the best of three such counts.
double measure_bandwidth(Meter& meter, Meter::End sender, double seconds) {
  constexpr double enough_seconds = 0.5;
  std::size_t bytes = 0;
  double best = 0;
  double spent = 0;
  int bursts = 0;
  for (std::size_t total = message_bytes / 16; bursts < 3 && spent < enough_seconds;) {
    bytes = std::min(total, message_bytes);
    const double taken = meter.stream(sender, bytes, total / bytes);
    if (taken < seconds) {
      total *= taken < seconds / 3 ? 4 : 2;
      continue;
    }
    best = std::max(best, static_cast<double>(total) / taken);
    spent += taken;
    ++bursts;
  }
  if (const std::uint64_t wrong = meter.count_wrong(sender, bytes); wrong > 0) {
    fail<Error>("{} of a message's {} bytes arrived wrong", wrong, bytes);
  }
  return best;
}

class Surveyor {
 public:
  Surveyor(Team& team, Mesh& mesh, const std::vector<Host>& hosts)
      : team_(team), mesh_(mesh), patience_(std::min(longest_patience, team.config().peer_timeout)) {
    for (int host = 0; host < std::ssize(hosts); ++host) {
      for (const int rank : hosts[host].ranks) host_of_[rank] = host;
    }
  }

  /// What all ranks have measured.
  std::vector<Measurement> run(std::span<const Step> steps, double seconds) {
    std::vector<Measurement> own;
    for (std::size_t first = 0; first < steps.size(); first += steps_at_once) {
      run_batch(steps.subspan(first, std::min(steps_at_once, steps.size() - first)), seconds, own);
    }
    std::map<LinkKey, Measurement> all;
    for (const std::string& bytes : team_.exchange(pack(own))) {
      for (const Measurement& link : unpack_links(bytes)) all[key_of(link)] = link;
    }
    std::vector<Measurement> links;
    for (const auto& entry : all) {
      Measurement& link = links.emplace_back(entry.second);
      if (link.works() || !link.failure.empty()) continue;
      link.failure = all.at({link.transport, link.to_rank, link.from_rank}).failure;  // the dialler's
    }
    return links;
  }

 private:
  [[nodiscard]] std::optional<int> partner_in(const Step& step) const {
    for (const auto& [low, high] : step.pairs) {
      if (low == team_.rank() || high == team_.rank()) return low == team_.rank() ? high : low;
    }
    return std::nullopt;
  }

  // Each step starts from a barrier, or a rank that a broken link has held up would seem broken itself.
  void run_batch(std::span<const Step> steps, double seconds, std::vector<Measurement>& results) {
    std::vector<Line> lines;
    for (const Step& step : steps) {
      if (const auto peer = partner_in(step)) lines.push_back({step.transport, *peer});
    }
    mesh_.connect(lines, patience_);
    for (auto line = lines.begin(); const Step& step : steps) {
      team_.world().barrier();
      if (partner_in(step)) results.push_back(measure(*line++, seconds));
    }
  }

  /// The direction in which this rank sends.
  Measurement measure(Line& line, double seconds) {
    const int rank = team_.rank();
    Measurement result{std::string(line.transport), host_of_[rank], host_of_[line.peer], rank, line.peer};
    result.failure = line.failure;
    result.outcome = Measurement::Outcome::no_connection;
    if (!line.link) return result;
    result.lost_path = line.link->lost_path();
    const Meter::End own = rank < line.peer ? Meter::End::first : Meter::End::second;
    try {
      Meter meter(
          std::move(line.link), buffers_for(line.transport),
          {.end = own, .patience = patience_, .window = 16, .crowded = team_.roster().is_crowded(rank)});
      result.route = meter.route();
      meter.refill(message_bytes);
      result.latency_seconds = measure_latency(meter, seconds);
      for (const Meter::End sender : {Meter::End::first, Meter::End::second}) {
        const double bytes_per_s = measure_bandwidth(meter, sender, seconds);
        if (sender == own) result.bytes_per_s = bytes_per_s;
      }
      result.outcome = Measurement::Outcome::works;
    } catch (const Error& error) {
      result.outcome = Measurement::Outcome::fails_in_use;
      result.failure = error.what();
    }
    return result;
  }

  const Buffers& buffers_for(std::string_view transport) {
    try {
      return buffers_.try_emplace(transport, message_bytes, mesh_.transport(transport)).first->second;
    } catch (const Error&) {  // a job would copy too, and the locked-memory limit has a finding of its own
      return buffers_.try_emplace(transport, message_bytes).first->second;
    }
  }

  Team& team_;
  Mesh& mesh_;
  Duration patience_;
  std::map<int, int> host_of_;
  std::map<std::string_view, Buffers> buffers_;
};

}  // namespace

// The circle method: the last seat stays, and the others turn. With an odd count, that seat is empty.
std::vector<std::vector<std::pair<int, int>>> round_robin(int count) {
  if (count < 2) return {};
  const int turning = count % 2 == 0 ? count - 1 : count;
  std::vector<std::vector<std::pair<int, int>>> rounds(turning);
  for (int round = 0; round < turning; ++round) {
    if (turning < count) rounds[round].emplace_back(round, turning);
    for (int distance = 1; distance <= turning / 2; ++distance) {
      rounds[round].emplace_back(
          std::minmax({(round + distance) % turning, (round + turning - distance) % turning}));
    }
  }
  return rounds;
}

std::vector<Measurement> survey(Team& team, Mesh& mesh, const std::vector<Host>& hosts) {
  Surveyor surveyor(team, mesh, hosts);
  const auto joined = [&](std::string_view transport, int low, int high) {
    return mesh.joins(transport, low, high);
  };
  std::vector<Measurement> links = surveyor.run(plan(mesh, hosts, joined), quick_seconds);
  mark_slow_links(links);

  // A link is called slow only if it is so again, for longer and with less going on around it.
  std::set<LinkKey> suspects;
  for (const Measurement& link : links) {
    const auto [low, high] = std::minmax(link.from_rank, link.to_rank);
    if (link.expected_bytes_per_s > 0) suspects.emplace(link.transport, low, high);
  }
  const auto suspected = [&](std::string_view transport, int low, int high) {
    return suspects.contains({std::string(transport), low, high});
  };
  confirm_slow_links(links, surveyor.run(plan(mesh, hosts, suspected), thorough_seconds));
  return links;
}

}  // namespace gradwire::diagnose
