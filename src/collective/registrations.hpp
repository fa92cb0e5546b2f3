#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>

#include "cluster/session.hpp"
#include "transport/registering.hpp"

namespace gradwire {

/// Those of one stretch of the host's memory, each made when a link of its carrier first needs it.
class Registrations {
 public:
  /// `bytes` must be the same in every call. Null if the link is to copy them.
  const Registration* of(std::span<std::byte> bytes, const Connection& connection) {
    const auto [entry, is_new] = by_carrier_.try_emplace(connection.carrier);
    if (is_new) entry->second = try_to_register(*connection.transport, {bytes}, LogLevel::info);
    return entry->second.get();
  }

 private:
  std::map<std::size_t, std::unique_ptr<Registration>> by_carrier_;
};

}  // namespace gradwire
