#include "collective/allocator.hpp"

#include <sys/sysinfo.h>

#include <algorithm>
#include <functional>
#include <iterator>

#include "base/fail.hpp"
#include "base/log.hpp"

namespace gradwire {
namespace {

// The kernel would grant a memory file of any size, and kill the process once the pages are used.
void check_that_it_can_fit(std::size_t bytes) {
  struct sysinfo host {};
  if (sysinfo(&host) != 0) return;
  const std::size_t capacity = (host.totalram + host.totalswap) * host.mem_unit;
  if (bytes > capacity) fail<Error>("allocate: {} bytes are more than the {} of this host", bytes, capacity);
}

bool try_to_share(Allocation& allocation, std::size_t bytes) {
  try {
    allocation.file = make_memory_file(bytes);
    allocation.mapping = Mapping(allocation.file, Mapping::Access::write);
    forbid_new_writers(allocation.file);
    return true;
  } catch (const Error& error) {
    log(LogLevel::warning, "allocate: peers will get copies of this memory: {}", error.what());
    allocation.file.reset();
    return false;
  }
}

}  // namespace

std::shared_ptr<const Allocation> Allocator::allocate(std::size_t bytes, const Session& session) {
  check_that_it_can_fit(bytes);
  const bool peers_may_map = std::ranges::any_of(session.carriers(), [](const Carrier& carrier) {
    return carrier.transport->capabilities().same_host_only;
  });
  auto allocation = std::make_shared<Allocation>();
  if (!peers_may_map || !try_to_share(*allocation, bytes)) allocation->mapping = Mapping(bytes);

  const Region region{allocation->mapping.bytes(), allocation->file.get()};
  for (const Carrier& carrier : session.carriers()) {
    allocation->registrations.push_back(try_to_register(*carrier.transport, region, LogLevel::warning));
  }
  const std::scoped_lock lock(mutex_);
  std::erase_if(by_start_, [](const auto& entry) { return entry.second.expired(); });
  by_start_[region.bytes.data()] = allocation;
  return allocation;
}

std::shared_ptr<const Allocation> Allocator::find(std::span<const std::byte> bytes) const {
  const std::scoped_lock lock(mutex_);
  const auto after = by_start_.upper_bound(bytes.data());
  if (after == by_start_.begin()) return nullptr;
  std::shared_ptr<const Allocation> allocation = std::prev(after)->second.lock();
  if (!allocation) return nullptr;
  const bool holds_all =
      std::less_equal{}(std::to_address(bytes.end()), std::to_address(allocation->mapping.bytes().end()));
  return holds_all ? allocation : nullptr;
}

}  // namespace gradwire
