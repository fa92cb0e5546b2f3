#include "cli/doctor_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>
#include <utility>
#include <vector>

#include "base/counted.hpp"
#include "diagnose/best_first.hpp"
#include "diagnose/median.hpp"

namespace gradwire::cli {
namespace {

using namespace diagnose;

constexpr std::size_t most_hosts_in_full = 4;
constexpr std::size_t worst_links_shown = 6;

/// `label` in a column of its own, and beside it `text`, folded at spaces.
std::string entry(std::string_view label, const std::string& text) {
  constexpr std::size_t width = 110;
  constexpr std::size_t indent = 17;
  std::string lines;
  std::string line = fmt::format("  {:{}}", label, indent - 3);
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (line.size() > indent && line.size() + word.size() >= width) {
      lines += std::exchange(line, std::string(indent - 1, ' ')) + "\n";
    }
    line += " " + word;
  }
  return lines + line + "\n";
}

std::string numa_text(int node) { return node < 0 ? "" : fmt::format(", NUMA node {}", node); }

std::string port_text(const rdma::Port& port, bool with_addresses) {
  std::string summary = port.state_text();
  if (port.state != rdma::Port::State::unusable) summary += port.is_ethernet ? ", Ethernet" : ", InfiniBand";
  if (port.state == rdma::Port::State::active) {
    summary += fmt::format(", {:g} Gbit/s, MTU {}", port.gigabits_per_s, port.mtu);
    if (with_addresses && !port.is_ethernet) summary += fmt::format(", LID {}", port.lid);
  }
  std::string text = entry(port.name(), summary + numa_text(port.numa_node));
  if (!with_addresses) return text;
  for (const rdma::Gid& gid : port.gids)
    text += entry("", gid.text() + (gid.interface.empty() ? "" : " on " + gid.interface));
  return text;
}

std::string transport_text(const TransportState& state) {
  using Status = TransportState::Status;
  std::string text = state.status == Status::works     ? "works"
                     : state.status == Status::untried ? "not tried"
                     : state.status == Status::broken  ? "does not work"
                                                       : "not available";
  if (!state.library.empty()) text += fmt::format(" (its module loads, with {})", state.library);
  return entry(state.name, state.reason.empty() ? text : text + ": " + state.reason);
}

std::string gpus_text(const Host& host) {
  const std::vector<CudaGpu>& usable = host.cuda.gpus;
  std::string text = entry("GPUs", usable.empty() ? "none for CUDA: " + host.cuda.why_none
                                                  : fmt::format("{} for CUDA", usable.size()));
  for (const CudaGpu& gpu : usable) {
    const auto in_sysfs = std::ranges::find(host.gpus, gpu.pci_address, &Gpu::pci_address);
    const char* status = gpu.status == CudaGpu::Status::works     ? "passes its check"
                         : gpu.status == CudaGpu::Status::untried ? "not checked"
                                                                  : "fails its check";
    text += entry(gpu.device,
                  fmt::format("{} {}, {} MiB, capability {}.{}{}: {}", gpu.pci_address, gpu.name,
                              gpu.memory_bytes >> 20U, gpu.capability / 10, gpu.capability % 10,
                              in_sysfs == host.gpus.end() ? "" : numa_text(in_sysfs->numa_node), status));
  }
  for (const Gpu& gpu : host.gpus) {
    if (std::ranges::count(usable, gpu.pci_address, &CudaGpu::pci_address) > 0) continue;
    text += entry("not in CUDA", fmt::format("{} {}, {}{}", gpu.pci_address, gpu.model,
                                             gpu.driver.empty() ? "no driver" : "driver " + gpu.driver,
                                             numa_text(gpu.numa_node)));
  }
  return text;
}

std::string host_text(const Host& host, bool with_addresses) {
  std::string text;
  if (host.ports.empty())
    text += entry("RDMA adapters", host.adapters.empty() ? "none" : enumerate(host.adapters));
  for (const rdma::Port& port : host.ports) text += port_text(port, with_addresses);
  text += entry("locked memory", host.locked_memory_bytes < 0
                                     ? "no limit"
                                     : fmt::format("{} KiB", host.locked_memory_bytes / 1024));
  text += gpus_text(host);
  for (const TransportState& state : host.transports) text += transport_text(state);
  return text;
}

// Without their addresses, most hosts of a cluster read alike and are shown once.
std::string hosts_text(const Report& report, bool in_full) {
  std::vector<std::pair<std::string, std::vector<int>>> groups;
  for (int index = 0; index < std::ssize(report.hosts); ++index) {
    std::string text = host_text(report.hosts[index], in_full);
    const auto alike =
        std::ranges::find_if(groups, [&](const auto& group) { return !in_full && group.first == text; });
    (alike == groups.end() ? groups.emplace_back(std::move(text), std::vector<int>{}) : *alike)
        .second.push_back(index);
  }
  std::string text;
  for (const auto& [description, hosts] : groups)
    text += fmt::format("On {}\n{}\n", report.name_hosts(hosts), description);
  return text;
}

std::string link_rows(const Report& report, const std::vector<Measurement>& links) {
  const auto name = [&](int host, int rank, const Measurement& link) {
    return link.from == link.to ? fmt::format("rank {}", rank) : report.hosts[host].name;
  };
  std::size_t width = 0;
  for (const Measurement& link : links) {
    width = std::max(
        {width, name(link.from, link.from_rank, link).size(), name(link.to, link.to_rank, link).size()});
  }
  std::string text;
  for (const Measurement& link : links) {
    std::string figures = fmt::format("{:>12}", "BROKEN");
    if (link.works())
      figures = fmt::format("{:9.1f} us  {:>10}", link.latency_seconds * 1e6, speed_text(link.bytes_per_s));
    if (link.expected_bytes_per_s > 0) figures += "  SLOW";
    if (link.works() && !link.lost_path.empty()) figures += "  PATH LOST";
    if (link.from == link.to) figures += "  within " + report.hosts[link.from].name;
    if (!link.route.empty()) figures += "  " + link.route;
    text += fmt::format("  {:{}} -> {:{}}  {}\n", name(link.from, link.from_rank, link), width,
                        name(link.to, link.to_rank, link), width, figures);
  }
  return text;
}

std::string link_summary(const Report& report, std::vector<Measurement> links) {
  std::vector<double> latencies;
  std::vector<double> speeds;
  for (const Measurement& link : links) {
    if (!link.works()) continue;
    latencies.push_back(link.latency_seconds * 1e6);
    speeds.push_back(link.bytes_per_s);
  }
  const auto slow =
      std::ranges::count_if(links, [](const Measurement& link) { return link.expected_bytes_per_s > 0; });
  std::string text = entry("directions", fmt::format("{} tested, {} broken, {} slow", links.size(),
                                                     links.size() - speeds.size(), slow));
  if (!speeds.empty()) {
    text += entry("latency", fmt::format("median {:.1f} us, from {:.1f} to {:.1f} us", median(latencies),
                                         std::ranges::min(latencies), std::ranges::max(latencies)));
    text += entry("bandwidth",
                  fmt::format("median {}, from {} to {}", speed_text(median(speeds)),
                              speed_text(std::ranges::min(speeds)), speed_text(std::ranges::max(speeds))));
  }
  std::erase_if(links,
                [](const Measurement& link) { return link.works() && link.expected_bytes_per_s == 0; });
  std::ranges::stable_sort(links, {},
                           [](const Measurement& link) { return link.works() ? link.bytes_per_s : 0; });
  links.resize(std::min(links.size(), worst_links_shown));
  return text + link_rows(report, links);
}

std::string links_text(const Report& report, bool in_full) {
  ByTransport<std::vector<Measurement>> by_transport;
  for (const Measurement& link : report.links) by_transport[link.transport].push_back(link);
  std::string text;
  for (const auto& [transport, links] : by_transport) {
    text += fmt::format("Links over {}\n{}\n", transport,
                        in_full ? link_rows(report, links) : link_summary(report, links));
  }
  return text;
}

std::string finding_text(const Report& report, const Finding& finding) {
  const bool names_its_hosts =
      finding.kind.ends_with("_link") || finding.hosts.empty() || report.hosts.size() == 1;
  return fmt::format(
      "{}: {}{}\n{}{}\n", finding.severity == Finding::Severity::fault ? "FAULT" : "WARNING", finding.message,
      names_its_hosts ? "" : fmt::format(" (on {})", report.name_hosts(finding.hosts)),
      finding.detail.empty() ? "" : entry("detail", finding.detail), entry("remedy", finding.remedy + "."));
}

std::string tally(const Report& report, Finding::Severity severity, std::string_view noun) {
  return report.count(severity) == 0 ? fmt::format("no {}s", noun) : counted(report.count(severity), noun);
}

}  // namespace

std::string report_as_text(const Report& report, bool all) {
  const bool in_full = all || report.hosts.size() <= most_hosts_in_full;
  std::string text = hosts_text(report, in_full) + links_text(report, in_full);
  for (const Finding& finding : report.findings) text += finding_text(report, finding);
  return text + fmt::format("Found {} and {}.\n", tally(report, Finding::Severity::fault, "fault"),
                            tally(report, Finding::Severity::warning, "warning"));
}

}  // namespace gradwire::cli
