#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/mapping.hpp"
#include "cluster/session.hpp"

namespace gradwire {

/// Memory of our own, registered with each transport for as long as it lives.
struct Allocation {
  Descriptor file;
  Mapping mapping;
  /// One for each of the session's carriers; null where registering gains nothing.
  std::vector<std::unique_ptr<Registration>> registrations;
};

/// Makes a job's registered memory, and recognises it when a part of it comes back as a buffer. Since only
/// live allocations are found, memory that is mapped anew at the same address is never taken for an old one.
class Allocator {
 public:
  std::shared_ptr<const Allocation> allocate(std::size_t bytes, const Session& session);

  /// The allocation that holds all of `bytes`, or null.
  [[nodiscard]] std::shared_ptr<const Allocation> find(std::span<const std::byte> bytes) const;

 private:
  mutable std::mutex mutex_;
  std::map<const std::byte*, std::weak_ptr<const Allocation>> by_start_;
};

}  // namespace gradwire
