#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>

#include "base/mapping.hpp"
#include "cluster/session.hpp"
#include "transport/registering.hpp"

namespace gradwire {

/// Memory of the engine's own, registered with each carrier when that first needs it.
class Workspace {
 public:
  /// It only grows, and what it held is then lost. No transfer may be using it.
  std::byte* reserve(std::size_t bytes) {
    if (bytes > memory_.bytes().size()) {
      registrations_.clear();
      memory_ = Mapping(std::max(bytes, 2 * memory_.bytes().size()));
    }
    return memory_.bytes().data();
  }

  const Registration* registration_for(const Connection& connection) {
    if (memory_.bytes().empty()) return nullptr;
    const auto [entry, is_new] = registrations_.try_emplace(connection.carrier);
    if (is_new) entry->second = try_to_register(*connection.transport, {memory_.bytes()}, LogLevel::info);
    return entry->second.get();
  }

 private:
  Mapping memory_;
  std::map<std::size_t, std::unique_ptr<Registration>> registrations_;
};

}  // namespace gradwire
