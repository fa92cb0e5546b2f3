#pragma once

#include <algorithm>
#include <cstddef>

#include "base/mapping.hpp"
#include "collective/registrations.hpp"

namespace gradwire {

/// Memory of the engine's own, registered with each carrier when that first needs it.
class Workspace {
 public:
  /// It only grows, and what it held is then lost. No transfer may be using it.
  std::byte* reserve(std::size_t bytes) {
    if (bytes > memory_.bytes().size()) {
      registrations_ = {};
      memory_ = Mapping(std::max(bytes, 2 * memory_.bytes().size()));
    }
    return memory_.bytes().data();
  }

  const Registration* registration_for(const Connection& connection) {
    return memory_.bytes().empty() ? nullptr : registrations_.of(memory_.bytes(), connection);
  }

 private:
  Mapping memory_;
  Registrations registrations_;
};

}  // namespace gradwire
