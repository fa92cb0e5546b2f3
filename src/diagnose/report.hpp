#pragma once

// What `gradwire doctor` finds out, as plain data. A host is named by its index in Report::hosts.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "transport/rdma/port.hpp"

namespace gradwire::diagnose {

struct Finding {
  enum class Severity : std::uint8_t {
    warning,  ///< A job runs, though perhaps not as well as it could.
    fault,
  };

  Severity severity = Severity::fault;
  /// What it is about, for programs. docs/doctor.md lists the words.
  std::string kind;
  /// Those that it concerns.
  std::vector<int> hosts;
  std::string message;
  /// A transport's own account, if there is one.
  std::string detail;
  std::string remedy;
};

bool has_fault(const std::vector<Finding>& findings);

/// As the kernel shows it.
struct Gpu {
  std::string pci_address;
  std::string model;
  /// Empty if none is bound.
  std::string driver;
  int numa_node = -1;
};

/// As CUDA shows it.
struct CudaGpu {
  enum class Status : std::uint8_t { works, untried, broken };

  /// "cuda:0".
  std::string device;
  std::string name;
  std::string pci_address;
  std::size_t memory_bytes = 0;
  /// 90 for compute capability 9.0.
  int capability = 0;
  Status status = Status::untried;
  /// Why it is broken.
  std::string reason;
};

struct Cuda {
  std::vector<CudaGpu> gpus;
  std::string why_none;
  /// CUDA_VISIBLE_DEVICES asks for none.
  bool is_hidden = false;
};

struct TransportState {
  enum class Status : std::uint8_t {
    works,
    untried,
    absent,  ///< The host has nothing for it to run on.
    no_module,
    broken,
  };

  /// For a user's module, its path until it works.
  std::string name;
  Status status = Status::untried;
  /// What its module is built on, if that has loaded. For a user's module that works, its path.
  std::string library;
  /// Why it does not work.
  std::string reason;
};

struct Host {
  /// Untried if it is not listed.
  [[nodiscard]] TransportState transport(std::string_view transport_name) const;

  std::string name;
  /// The first of them has examined it.
  std::vector<int> ranks;
  /// GRADWIRE_TRANSPORT.
  std::string choice = "auto";
  /// That is a module whose transport reaches no other host.
  bool module_stays_on_host = false;
  bool names_adapters = false;
  /// The RDMA adapters that the kernel shows, whether or not libibverbs does.
  std::vector<std::string> adapters;
  std::vector<rdma::Port> ports;
  /// -1 if there is no limit.
  std::int64_t locked_memory_bytes = -1;
  std::vector<Gpu> gpus;
  Cuda cuda;
  std::vector<TransportState> transports;
  std::vector<Finding> bad_settings;
};

/// One direction of a link. Within a host, `from` and `to` are the same.
struct Measurement {
  enum class Outcome : std::uint8_t { works, no_connection, fails_in_use };

  [[nodiscard]] bool works() const { return outcome == Outcome::works; }

  std::string transport;
  int from = 0;
  int to = 0;
  int from_rank = 0;
  int to_rank = 0;
  Outcome outcome = Outcome::works;
  double latency_seconds = 0;
  double bytes_per_s = 0;
  std::string route;
  std::string failure;
  /// As Link::lost_path().
  std::string lost_path;
  /// What it should have reached, if it is slow. Otherwise 0.
  double expected_bytes_per_s = 0;
};

struct Report {
  [[nodiscard]] std::ptrdiff_t count(Finding::Severity severity) const;

  /// "gpu-01, gpu-02 and gpu-03", cut short if there are many.
  [[nodiscard]] std::string name_hosts(const std::vector<int>& indices) const;

  std::vector<Host> hosts;
  std::vector<Measurement> links;
  /// Faults come first.
  std::vector<Finding> findings;
};

/// "a, b and c", or "a, b, c, d, e, f and 58 more".
std::string enumerate(std::vector<std::string> items);

/// "41.3 MB/s" or "11.9 GB/s".
std::string speed_text(double bytes_per_s);

}  // namespace gradwire::diagnose
