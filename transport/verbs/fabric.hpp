#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <gradwire/transport.hpp>
#include "transport/rdma/choice.hpp"
#include "transport/verbs/adapter.hpp"

namespace gradwire::verbs {

/// The adapters and ports that this rank has chosen, which all its links share. Safe from any thread.
class Fabric {
 public:
  /// Throws as open_transport does.
  explicit Fabric(RdmaOptions options);

  [[nodiscard]] const RdmaOptions& options() const { return options_; }
  [[nodiscard]] const std::vector<std::shared_ptr<Adapter>>& adapters() const { return adapters_; }
  /// An index into adapters().
  [[nodiscard]] std::size_t adapter_of(const rdma::Port& port) const;

  /// The chosen ports that are live now, with the GIDs that may be used. Throws Error if there is none.
  [[nodiscard]] std::vector<rdma::Port> live_ports() const;

  /// Where the port's table has the partition to use. Throws InvalidArgument.
  [[nodiscard]] std::uint16_t partition_index(const rdma::Port& port) const;

  /// Rises with each call, from a start that differs between processes.
  std::uint32_t next_turn() { return turn_++; }

  /// True for the first caller, so that a broken path is reported once and not for every link.
  bool may_warn_of_lost_path() { return !warned_.exchange(true); }

 private:
  RdmaOptions options_;
  std::vector<rdma::Port> chosen_;
  std::vector<std::shared_ptr<Adapter>> adapters_;
  std::atomic<std::uint32_t> turn_;
  std::atomic<bool> warned_{false};
};

/// Memory that every adapter of a fabric can send from, and that peers can write to but not read.
class RegisteredRegion final : public Registration {
 public:
  RegisteredRegion(std::shared_ptr<const Fabric> fabric, const Region& region);

  [[nodiscard]] bool is_on_device() const override { return is_on_device_; }

  static const ibv_mr& keys(const Registration& registration, std::size_t adapter) {
    return *static_cast<const RegisteredRegion&>(registration).regions_[adapter];
  }

 private:
  std::shared_ptr<const Fabric> fabric_;
  std::vector<MemoryRegion> regions_;
  bool is_on_device_;
};

}  // namespace gradwire::verbs
