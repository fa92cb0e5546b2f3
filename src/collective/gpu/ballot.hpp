#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/gpu.hpp"
#include "cluster/session.hpp"
#include "collective/nccl/library.hpp"

namespace gradwire {

/// How the ranks choose between NCCL and the engine. Each fills in its own card, a sum over the ranks fills
/// in the others, and then all draw the same conclusion.
class Ballot {
 public:
  /// Loads NCCL, if the settings allow it. Throws Error if they name it and it is missing.
  Ballot(const Session& session, const Group& group, const GpuInfo& gpu);

  [[nodiscard]] std::span<std::byte> cards() { return std::as_writable_bytes(std::span(cards_)); }

  /// Why the ranks cannot go on, if they cannot.
  [[nodiscard]] std::optional<Fault> objection() const;

  /// NCCL, or null for the engine.
  [[nodiscard]] const nccl::Library* winner() const;

 private:
  struct Card {
    std::array<char, 32> gpu{};
    std::array<char, 16> pci_address{};
    /// Of NCCL_HOSTID, by which NCCL can be told that two ranks are on different hosts.
    std::uint32_t host_hash = 0;
    GpuConfig config;
    bool has_nccl = false;
  };

  [[nodiscard]] std::string describe(int member) const;
  /// Names two ranks that share a GPU, or is empty.
  [[nodiscard]] std::string find_shared_gpu(bool heeds_host_id) const;

  const Session& session_;
  const Group& group_;
  const nccl::Library* library_ = nullptr;
  std::vector<Card> cards_;
};

}  // namespace gradwire
