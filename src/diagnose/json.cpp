#include "diagnose/json.hpp"

#include <nlohmann/json.hpp>

#include <array>

namespace gradwire::rdma {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gid, index, kind, value, interface)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Port, adapter, number, state, obstacle, is_ethernet, gigabits_per_s, mtu,
                                   gids, lid, numa_node)

}  // namespace gradwire::rdma

namespace gradwire::diagnose {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, severity, kind, hosts, message, detail, remedy)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, pci_address, model, driver, numa_node)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CudaGpu, device, name, pci_address, memory_bytes, capability, status,
                                   reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cuda, gpus, why_none, is_hidden)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TransportState, name, status, library, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Host, name, ranks, choice, module_stays_on_host, names_adapters, adapters,
                                   ports, locked_memory_bytes, gpus, cuda, transports, bad_settings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, transport, from, to, from_rank, to_rank, outcome,
                                   latency_seconds, bytes_per_s, route, failure, lost_path)

namespace {

using nlohmann::json;

// CBOR, because a host's name or a setting need not be UTF-8.
std::string pack_json(const json& value) {
  std::string bytes;
  json::to_cbor(value, bytes);
  return bytes;
}

template <class Enum, class... Names>
const char* word(Enum value, Names... names) {
  return std::array{names...}.at(static_cast<std::size_t>(value));
}

json null_unless(bool known, const json& value) { return known ? value : json(); }

json describe(const rdma::Gid& gid) {
  return {{"index", gid.index},
          {"type", word(gid.kind, "InfiniBand", "RoCE v1", "RoCE v2")},
          {"address", rdma::to_string(gid.value)},
          {"interface", gid.interface}};
}

json describe(const TransportState& state) {
  return {{"name", state.name},
          {"status", word(state.status, "works", "untried", "absent", "no_module", "broken")},
          {"library", state.library},
          {"reason", state.reason}};
}

json describe(const Measurement& link) {
  const bool slow = link.expected_bytes_per_s > 0;
  return {{"transport", link.transport},
          {"from", link.from},
          {"to", link.to},
          {"from_rank", link.from_rank},
          {"to_rank", link.to_rank},
          {"status", slow ? "slow" : word(link.outcome, "works", "no_connection", "fails_in_use")},
          {"latency_us", null_unless(link.works(), link.latency_seconds * 1e6)},
          {"gigabytes_per_s", null_unless(link.works(), link.bytes_per_s / 1e9)},
          {"route", link.route},
          {"failure", link.failure},
          {"lost_path", link.lost_path}};
}

json describe(const Finding& finding) {
  json result = finding;
  result["severity"] = word(finding.severity, "warning", "fault");
  return result;
}

json describe(const CudaGpu& gpu) {
  json result = gpu;
  result["status"] = word(gpu.status, "works", "untried", "broken");
  return result;
}

json describe(const rdma::Port& port);
json describe(const Host& host);

template <class Item>
json describe(const std::vector<Item>& items) {
  json list = json::array();
  for (const Item& item : items) list.push_back(describe(item));
  return list;
}

json describe(const rdma::Port& port) {
  return {{"name", port.name()},
          {"state", word(port.state, "down", "initializing", "active", "unusable")},
          {"link_layer", port.is_ethernet ? "Ethernet" : "InfiniBand"},
          {"gigabits_per_s", port.gigabits_per_s},
          {"mtu", port.mtu},
          {"lid", null_unless(!port.is_ethernet, port.lid)},
          {"numa_node", port.numa_node},
          {"gids", describe(port.gids)}};
}

json describe(const Host& host) {
  return {{"name", host.name},
          {"ranks", host.ranks},
          {"adapters", host.adapters},
          {"ports", describe(host.ports)},
          {"locked_memory_bytes", null_unless(host.locked_memory_bytes >= 0, host.locked_memory_bytes)},
          {"gpus", host.gpus},
          {"cuda", {{"gpus", describe(host.cuda.gpus)}, {"why_none", host.cuda.why_none}}},
          {"transports", describe(host.transports)}};
}

}  // namespace

std::string pack(const Host& host) { return pack_json(host); }
std::string pack(const std::vector<Measurement>& links) { return pack_json(links); }
Host unpack_host(const std::string& bytes) { return json::from_cbor(bytes); }
std::vector<Measurement> unpack_links(const std::string& bytes) { return json::from_cbor(bytes); }

std::string report_as_json(const Report& report) {
  const json document{{"ok", !has_fault(report.findings)},
                      {"hosts", describe(report.hosts)},
                      {"links", describe(report.links)},
                      {"findings", describe(report.findings)}};
  return document.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace gradwire::diagnose
