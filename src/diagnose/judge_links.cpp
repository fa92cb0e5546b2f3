#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "diagnose/best_first.hpp"
#include "diagnose/judge.hpp"
#include "transport/rdma/locked_memory.hpp"

namespace gradwire::diagnose {
namespace {

using Severity = Finding::Severity;
using Links = std::vector<const Measurement*>;

// Healthy links differ by up to a half when they share a switch or a processor.
constexpr double slow_share = 1.0 / 3;
constexpr double crippled_share = 1.0 / 10;

class LinkIndex {
 public:
  explicit LinkIndex(const std::vector<Measurement>& links) {
    for (const Measurement& link : links) links_[{link.transport, link.from_rank, link.to_rank}] = &link;
  }

  /// The same direction over `transport`, or null.
  [[nodiscard]] const Measurement* beside(const Measurement& link, std::string_view transport) const {
    return find({transport, link.from_rank, link.to_rank});
  }

  [[nodiscard]] const Measurement* opposite(const Measurement& link) const {
    return find({link.transport, link.to_rank, link.from_rank});
  }

 private:
  using Key = std::tuple<std::string_view, int, int>;

  [[nodiscard]] const Measurement* find(const Key& key) const {
    const auto found = links_.find(key);
    return found == links_.end() ? nullptr : found->second;
  }

  std::map<Key, const Measurement*> links_;
};

bool works(const Measurement* link) { return link != nullptr && link->works(); }

template <class Predicate>
Links select(const Links& links, const Predicate& predicate) {
  Links chosen;
  std::ranges::copy_if(links, std::back_inserter(chosen),
                       [&](const Measurement* link) { return predicate(*link); });
  return chosen;
}

/// Where some links lie, in words, and the hosts to look at.
struct Place {
  std::string words;
  std::vector<int> hosts;
};

/// The hosts that are the `end` of two or more of the `tested` links, all of which are `affected`.
std::set<int> wholly_affected(const Links& affected, const Links& tested, int Measurement::*end) {
  std::map<int, std::pair<int, int>> counts;
  for (const Measurement* link : affected) ++counts[link->*end].first;
  for (const Measurement* link : tested) ++counts[link->*end].second;
  std::set<int> hosts;
  for (const auto& [host, count] : counts) {
    if (count.first == count.second && count.first >= 2) hosts.insert(host);
  }
  return hosts;
}

/// Blames as few hosts as explain the `affected` links, and lists the links that are left.
Place locate(const Report& report, Links affected, const Links& tested) {
  std::set<int> blamed;
  const auto finish = [&](std::string words) {
    return Place{std::move(words), {blamed.begin(), blamed.end()}};
  };
  const auto name = [&](int host) { return report.hosts[host].name; };
  if (affected.front()->from == affected.front()->to) {
    for (const Measurement* link : affected) blamed.insert(link->from);
    return finish("within " + report.name_hosts({blamed.begin(), blamed.end()}));
  }
  if (affected.size() == tested.size() && tested.size() > 2) {
    for (const Measurement* link : affected) blamed.insert(link->from);
    return finish(fmt::format("between any two of {} hosts", blamed.size()));
  }

  std::vector<std::string> parts;
  const std::set<int> senders = wholly_affected(affected, tested, &Measurement::from);
  const std::set<int> receivers = wholly_affected(affected, tested, &Measurement::to);
  const auto blame = [&](bool sends, bool receives, std::string_view words) {
    std::vector<int> hosts;
    for (const int host : sends ? senders : receivers) {
      const auto explains = [&](const Measurement* link) {
        return (sends && link->from == host) || (receives && link->to == host);
      };
      if (senders.contains(host) == sends && receivers.contains(host) == receives &&
          std::erase_if(affected, explains) > 0) {
        hosts.push_back(host);
      }
    }
    blamed.insert(hosts.begin(), hosts.end());
    if (!hosts.empty()) parts.push_back(fmt::format("on all links {} {}", words, report.name_hosts(hosts)));
  };
  blame(true, true, "of");
  blame(true, false, "from");
  blame(false, true, "to");

  std::set<std::pair<int, int>> left;
  for (const Measurement* link : affected) left.emplace(link->from, link->to);
  for (const auto& [from, to] : left) {
    blamed.insert({from, to});
    if (!left.contains({to, from})) {
      parts.push_back(fmt::format("from {} to {}", name(from), name(to)));
    } else if (from < to) {
      parts.push_back(fmt::format("between {} and {}", name(from), name(to)));
    }
  }
  return finish(enumerate(std::move(parts)));
}

/// What a link's failure means, given how the other transports fare between the same ranks.
enum class Trouble : std::uint8_t { none, lost_path, fabric, locked_memory, ucx_alone, unreachable, in_use };

Trouble classify(const Measurement& link, const LinkIndex& index) {
  if (link.works()) return link.lost_path.empty() ? Trouble::none : Trouble::lost_path;
  const Measurement* verbs = index.beside(link, "verbs");
  if (link.transport == "ucx" && verbs != nullptr) {
    return verbs->works() ? Trouble::ucx_alone : Trouble::none;  // the finding on verbs covers it
  }
  if (link.failure.find("locked-memory limit") != std::string::npos) return Trouble::locked_memory;
  if (link.outcome == Measurement::Outcome::fails_in_use) return Trouble::in_use;
  const bool is_rdma = link.transport == "verbs" || link.transport == "ucx";
  return is_rdma && works(index.beside(link, "tcp")) ? Trouble::fabric : Trouble::unreachable;
}

Finding explain(Trouble trouble, std::string_view transport, const Place& place, const std::string& failure) {
  const auto finding = [&](std::string message, std::string remedy, Severity severity = Severity::fault) {
    return Finding{severity, "broken_link", place.hosts, std::move(message), failure, std::move(remedy)};
  };
  const std::string no_link = fmt::format("{} does not connect {}", transport, place.words);
  switch (trouble) {
    case Trouble::lost_path:
      return finding(
          fmt::format("{} works {}, but not over all adapters", transport, place.words),
          "Mend the path that it names. If those ports are not meant to reach each other, name the "
          "others in GRADWIRE_HCA, which spares jobs the wait",
          Severity::warning);
    case Trouble::fabric:
      return finding(fmt::format("RDMA packets do not pass {}, although TCP works", place.words),
                     "On RoCE, let UDP port 4791 through all firewalls and switches, give the whole path the "
                     "ports' MTU, and check that the addresses of the two GIDs reach each other. On "
                     "InfiniBand, check the partition key and the subnet manager. Until then, "
                     "GRADWIRE_TRANSPORT=tcp works");
    case Trouble::locked_memory:
      return finding(no_link + " for want of locked memory", rdma::locked_memory_remedy());
    case Trouble::ucx_alone:
      return finding(fmt::format("ucx fails {}, although verbs works", place.words),
                     "Check the UCX_ variables, and run with UCX_LOG_LEVEL=debug. Jobs use UCX only if "
                     "GRADWIRE_TRANSPORT names it",
                     Severity::warning);
    case Trouble::in_use:
      return finding(fmt::format("{} connects {}, but fails under load", transport, place.words),
                     "Look for an MTU that differs along the path, and for errors and drops in the ports' "
                     "counters. RoCE needs PFC or ECN on the switches");
    case Trouble::none:
    case Trouble::unreachable:
      break;
  }
  if (std::ranges::count(transport_names, transport) == 0)
    return finding(no_link, "Mend what the transport's module reports");
  return finding(
      no_link,
      transport == "shm"
          ? "Give ranks one GRADWIRE_HOST_ID only if they share a kernel and a network namespace"
          : "Let the hosts reach one another on the kernel's ephemeral TCP ports, and set GRADWIRE_INTERFACE "
            "if they have several networks");
}

Finding explain_slowness(std::string_view transport, const Place& place, const Links& slow) {
  const auto share = [](const Measurement* link) { return link->bytes_per_s / link->expected_bytes_per_s; };
  const Measurement* worst = *std::ranges::min_element(slow, {}, share);
  return {share(worst) < crippled_share ? Severity::fault : Severity::warning,
          "slow_link",
          place.hosts,
          fmt::format("{} is slow {}: {}{}, where other links reach {}", transport, place.words,
                      slow.size() > 1 ? "down to " : "", speed_text(worst->bytes_per_s),
                      speed_text(worst->expected_bytes_per_s)),
          "",
          transport == "shm"
              ? "Look for other load on the host, and for ranks that are bound to one core"
              : "Compare the ports' rates and error counters, the cables and the adapters' PCIe width "
                "(`lspci -vv`), and look for other traffic or a rate limit on that path"};
}

/// The upper quartile of each transport. One slow host among three or four would drag a median down with it.
std::map<std::string, double> usual_speeds(const std::vector<Measurement>& links) {
  std::map<std::string, std::vector<double>> speeds;
  for (const Measurement& link : links) {
    if (link.works()) speeds[link.transport].push_back(link.bytes_per_s);
  }
  std::map<std::string, double> usual;
  for (auto& [transport, values] : speeds) {
    std::ranges::sort(values);
    usual[transport] = values[values.size() * 3 / 4];
  }
  return usual;
}

double speed_of(const Measurement* link) { return works(link) ? link->bytes_per_s : 0; }

void mark(Measurement& link, double expected) {
  link.expected_bytes_per_s = link.works() && link.bytes_per_s < slow_share * expected ? expected : 0;
}

}  // namespace

void mark_slow_links(std::vector<Measurement>& links) {
  std::map<std::string, double> usual = usual_speeds(links);
  const LinkIndex index(links);
  for (Measurement& link : links) mark(link, std::max(usual[link.transport], speed_of(index.opposite(link))));
}

// The second test had the network more to itself, so its speeds can clear a link but accuse no other.
void confirm_slow_links(std::vector<Measurement>& links, const std::vector<Measurement>& again) {
  std::map<std::string, double> usual = usual_speeds(links);
  const LinkIndex index(again);
  for (Measurement& link : links) {
    const Measurement* second = index.beside(link, link.transport);
    if (second == nullptr) continue;
    const double expected =
        std::min(link.expected_bytes_per_s, std::max(usual[link.transport], speed_of(index.opposite(link))));
    if (!second->works() || second->bytes_per_s > link.bytes_per_s) link = *second;
    mark(link, expected);
  }
}

std::vector<Finding> judge_links(const Report& report) {
  const LinkIndex index(report.links);
  ByTransport<Links> by_transport;
  for (const Measurement& link : report.links) by_transport[link.transport].push_back(&link);

  std::vector<Finding> findings;
  for (const auto& [transport, tested] : by_transport) {
    std::map<Trouble, Links> troubled;
    for (const Measurement* link : tested) troubled[classify(*link, index)].push_back(link);
    troubled.erase(Trouble::none);
    for (const auto& [trouble, links] : troubled) {
      // An end that only saw the other hang up has less to say.
      const Measurement* telling =
          *std::ranges::max_element(links, {}, [](auto* link) { return link->failure.size(); });
      findings.push_back(explain(trouble, transport, locate(report, links, tested),
                                 telling->works() ? telling->lost_path : telling->failure));
    }
    const Links slow = select(tested, [](const Measurement& link) { return link.expected_bytes_per_s > 0; });
    if (slow.empty()) continue;
    findings.push_back(explain_slowness(
        transport, locate(report, slow, select(tested, std::mem_fn(&Measurement::works))), slow));
  }
  return findings;
}

}  // namespace gradwire::diagnose
