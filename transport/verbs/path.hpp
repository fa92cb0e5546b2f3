#pragma once

#include <infiniband/sa.h>
#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "transport/rdma/choice.hpp"

namespace gradwire::verbs {

/// The way between a port of this host and one of a peer's.
struct Path {
  /// "between gpu-03 mlx5_0:1, GID 3 (10.0.0.3, RoCE v2) and gpu-07 mlx5_0:1, GID 5 (10.0.0.7, RoCE v2)"
  [[nodiscard]] std::string text() const;

  /// The most that both ports and the route take in a packet.
  [[nodiscard]] int mtu() const;

  /// How packets are addressed. An operator's options come first, then the route, then defaults.
  [[nodiscard]] ibv_ah_attr address(const RdmaOptions& options) const;

  std::string near_host;
  rdma::End near;
  std::string far_host;
  rdma::End far;
  std::optional<ibv_sa_path_rec> route;
};

/// How an adapter resends, in the terms of ibv_modify_qp.
struct Retries {
  /// The shortest setting that lasts at least as long.
  static Retries lasting(std::chrono::duration<double> time);

  /// Soft-RoCE takes the greatest count, 7, to mean for ever.
  static constexpr std::uint8_t count = 6;

  /// Nominally. The standard lets an adapter take up to four times as long.
  [[nodiscard]] Duration total() const;

  /// Each try waits for 4.096 µs times two to this power.
  std::uint8_t exponent = 1;
};

}  // namespace gradwire::verbs
