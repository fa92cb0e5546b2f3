#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "bindings/nccl/registry.hpp"
#include "transport/catalogue.hpp"

namespace gradwire::nccl {

/// What NCCL sees as one network device: an RDMA port, or else the host's transport. Safe from any thread.
class NetDevice {
 public:
  struct Description {
    std::string name;
    std::string pci_path;
    /// The same for the ports of one adapter.
    std::uint64_t chip = 0;
    int port = 0;
    int megabits_per_s = 0;
    bool takes_dma_bufs = false;
  };

  /// `choice` is a transport's name, or a module's path.
  NetDevice(std::string choice, TransportSetup setup, Description description)
      : choice_(std::move(choice)), setup_(std::move(setup)), description_(std::move(description)) {}

  [[nodiscard]] const Description& description() const { return description_; }

  /// Opened on first use, since a rank needs few of its host's adapters. Throws as open_transport does.
  Transport& transport();
  Registry& registry() { return registry_; }

 private:
  std::string choice_;
  TransportSetup setup_;
  Description description_;
  std::mutex mutex_;
  std::unique_ptr<Transport> transport_;
  Registry registry_;
};

/// By the settings of this process's job, or else the GRADWIRE_ variables. There is at least one, and the
/// first is open. Throws Error.
std::deque<NetDevice> find_devices();

}  // namespace gradwire::nccl
