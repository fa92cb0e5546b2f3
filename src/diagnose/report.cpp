#include "diagnose/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace gradwire::diagnose {

bool has_fault(const std::vector<Finding>& findings) {
  return std::ranges::count(findings, Finding::Severity::fault, &Finding::severity) > 0;
}

TransportState Host::transport(std::string_view transport_name) const {
  const auto found = std::ranges::find(transports, transport_name, &TransportState::name);
  return found == transports.end() ? TransportState{std::string(transport_name)} : *found;
}

std::ptrdiff_t Report::count(Finding::Severity severity) const {
  return std::ranges::count(findings, severity, &Finding::severity);
}

std::string Report::name_hosts(const std::vector<int>& indices) const {
  if (indices.size() > 2 && indices.size() == hosts.size()) return fmt::format("all {} hosts", hosts.size());
  std::vector<std::string> names;
  names.reserve(indices.size());
  for (const int index : indices) names.push_back(hosts.at(index).name);
  return enumerate(std::move(names));
}

std::string enumerate(std::vector<std::string> items) {
  constexpr std::size_t most = 6;
  if (items.size() < 2) return items.empty() ? "" : items.front();
  if (items.size() > most + 1) {
    items[most] = fmt::format("{} more", items.size() - most);
    items.resize(most + 1);
  }
  return fmt::format("{} and {}", fmt::join(items.begin(), items.end() - 1, ", "), items.back());
}

std::string speed_text(double bytes_per_s) {
  return bytes_per_s < 1e9 ? fmt::format("{:.1f} MB/s", bytes_per_s / 1e6)
                           : fmt::format("{:.1f} GB/s", bytes_per_s / 1e9);
}

}  // namespace gradwire::diagnose
