#include "transport/rdma/choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <functional>
#include <tuple>

#include "base/fail.hpp"
#include "base/host.hpp"
#include "base/settings.hpp"
#include "transport/rdma/options.hpp"

namespace gradwire::rdma {
namespace {

namespace fs = std::filesystem;

bool is_live(const Port& port) { return port.state == Port::State::active; }

template <class Items, class Describe>
std::string list_of(const Items& items, Describe describe) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const auto& item : items) texts.push_back(std::invoke(describe, item));
  return texts.empty() ? "none" : fmt::format("{}", fmt::join(texts, ", "));
}

std::string name_and_state(const Port& port) {
  return fmt::format("{} is {}", port.name(), port.state_text());
}

std::vector<Port> named_ports(const std::vector<Port>& all, const std::vector<Port>& live,
                              const std::string& hca) {
  std::vector<Port> chosen;
  for (const PortName& name : parse_port_names(hca)) {
    std::vector<Port> meant = all;
    std::erase_if(meant, [&](const Port& port) {
      return port.adapter != name.adapter || (name.port != 0 && port.number != name.port);
    });
    if (std::ranges::none_of(meant, is_live)) {
      fail("{} names {}{}, but {}. Live ports: {}", name_of(Setting::hca), name.adapter,
           name.port == 0 ? "" : fmt::format(":{}", name.port),
           meant.empty() ? "this host has no such port" : list_of(meant, name_and_state),
           list_of(live, &Port::name));
    }
    for (const Port& port : meant) {
      if (is_live(port) && std::ranges::count(chosen, port.name(), &Port::name) == 0)
        chosen.emplace_back(port);
    }
  }
  for (int position = 0; Port & port : chosen) port.position = position++;
  if (chosen.size() > max_ports) {
    fail("{} names {} ports; the limit is {}", name_of(Setting::hca), chosen.size(), max_ports);
  }
  return chosen;
}

// The more bridges two devices share, the shorter the way between them.
std::ptrdiff_t shared_depth(const fs::path& left, const fs::path& right) {
  return std::distance(left.begin(),
                       std::mismatch(left.begin(), left.end(), right.begin(), right.end()).first);
}

// Speed comes before distance: the slower adapters of a host usually serve storage or management. Far ports
// are kept, since a peer's near ones may reach no others.
std::vector<Port> fastest_ports(std::vector<Port> live, const Locality& locality) {
  const auto speed = [](const Port& port) { return std::pair(port.gigabits_per_s, !port.is_ethernet); };
  const auto top_speed = speed(*std::ranges::max_element(live, {}, speed));
  std::erase_if(live, [&](const Port& port) { return speed(port) < top_speed; });

  const auto nearness = [&](const Port& port) {
    return std::pair(shared_depth(port.pci_path, locality.pci_path),
                     port.numa_node < 0 || locality.numa_nodes.contains(port.numa_node));
  };
  std::ranges::stable_sort(live, std::greater{}, nearness);
  live.resize(std::min(live.size(), max_ports));
  for (std::size_t index = 1; index < live.size(); ++index) {
    live[index].distance =
        live[index - 1].distance + (nearness(live[index]) < nearness(live[index - 1]) ? 1 : 0);
  }
  return live;
}

bool share_subnet(const Gid& left, const Gid& right) {
  const int bits = std::min({left.prefix_bits, right.prefix_bits, 128});
  for (int bit = 0; bit < bits; ++bit) {
    if (((left.value.at(bit / 8) ^ right.value.at(bit / 8)) & 0x80 >> bit % 8) != 0) return false;
  }
  return true;
}

/// Greater is better: an address that routers forward, a common subnet, RoCE v2, and IPv4.
using Fit = std::tuple<bool, bool, bool, bool>;

std::optional<Fit> fit_of(const Gid& left, const Gid& right) {
  const bool alike =
      left.kind == right.kind && is_ipv4(left.value) == is_ipv4(right.value) &&
      (left.kind == Gid::Kind::infiniband || is_link_local(left.value) == is_link_local(right.value));
  if (!alike) return std::nullopt;
  const bool is_v2 = left.kind == Gid::Kind::roce_v2;
  return Fit{is_v2 && !is_link_local(left.value), share_subnet(left, right), is_v2, is_ipv4(left.value)};
}

struct Match {
  /// Greater is better. Only matches that are equal in this serve a link together: a worse kind of path may
  /// well lead nowhere, and a message is only as quick as its slowest stripe.
  [[nodiscard]] auto merit() const {
    return std::pair(fit, -std::int64_t{first->distance} - second->distance);
  }

  Fit fit;
  const Port* first;
  const Port* second;
  const Gid* first_gid;
  const Gid* second_gid;
};

std::optional<Match> best_match(const Port& first, const Port& second) {
  std::optional<Match> best;
  for (const Gid& left : first.gids) {
    for (const Gid& right : second.gids) {
      const std::optional<Fit> fit = fit_of(left, right);
      if (fit && (!best || *fit > best->fit)) best = Match{*fit, &first, &second, &left, &right};
    }
  }
  return best;
}

}  // namespace

Locality Locality::find(const std::optional<std::string>& pci_device) {
  Locality locality;
  std::error_code error;
  if (pci_device) {
    std::string address = *pci_device;  // CUDA writes it in capitals
    for (char& letter : address) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    locality.pci_path = fs::canonical("/sys/bus/pci/devices/" + address, error);
    if (error || address.empty())
      fail("near_pci_device is \"{}\", but this host has no such device", *pci_device);
    if (int node = -1; std::ifstream(locality.pci_path + "/numa_node") >> node)
      locality.numa_nodes.insert(node);
    return locality;
  }
  const std::vector<int> cores = allowed_cores();
  for (const fs::path& node : fs::directory_iterator("/sys/devices/system/node", error)) {
    const auto is_here = [&](int core) { return fs::exists(node / fmt::format("cpu{}", core), error); };
    const std::string name = node.filename();
    if (name.starts_with("node") && std::ranges::any_of(cores, is_here)) {
      locality.numa_nodes.insert(std::stoi(name.substr(4)));
    }
  }
  return locality;
}

std::vector<Port> choose_ports(const std::vector<Port>& all, const RdmaOptions& options,
                               const Locality& locality) {
  std::vector<Port> live = all;
  for (int position = 0; Port & port : live) port.position = position++;
  std::erase_if(live, std::not_fn(is_live));
  if (!options.hca && live.empty()) {
    fail<Error>("no RDMA port is live: {}. Run `gradwire doctor`", list_of(all, name_and_state));
  }
  std::vector<Port> chosen =
      options.hca ? named_ports(all, live, *options.hca) : fastest_ports(live, locality);
  for (const Port& port : chosen) {
    if (options.gid_index && std::ranges::count(port.gids, *options.gid_index, &Gid::index) == 0) {
      fail("{} is {}, but {} has only {}", name_of(Setting::gid_index), *options.gid_index, port.name(),
           list_of(port.gids, &Gid::text));
    }
  }
  return chosen;
}

std::string End::text() const {
  return fmt::format("{}, {}{}", port.name(), port.is_ethernet ? "" : fmt::format("LID {}, ", port.lid),
                     gid.text());
}

std::vector<std::pair<End, End>> pair_ports(const std::vector<Port>& first, const std::vector<Port>& second,
                                            std::size_t turn) {
  std::vector<Match> matches;
  for (const Port& left : first) {
    for (const Port& right : second) {
      if (const std::optional<Match> match = best_match(left, right)) matches.push_back(*match);
    }
  }
  std::ranges::stable_sort(matches, std::greater{}, [](const Match& match) {
    return std::pair(match.merit(), match.first->position == match.second->position);
  });

  std::vector<std::pair<End, End>> pairs;
  std::set<const Port*> first_taken;
  std::set<const Port*> second_taken;
  for (const Match& match : matches) {
    if (match.merit() < matches.front().merit()) break;
    if (first_taken.contains(match.first) || !second_taken.insert(match.second).second) continue;
    first_taken.insert(match.first);
    pairs.emplace_back(End{*match.first, *match.first_gid}, End{*match.second, *match.second_gid});
  }
  if (pairs.size() > max_paths) {
    std::rotate(pairs.begin(), pairs.begin() + static_cast<std::ptrdiff_t>(turn * max_paths % pairs.size()),
                pairs.end());
    pairs.resize(max_paths);
  }
  return pairs;
}

}  // namespace gradwire::rdma
