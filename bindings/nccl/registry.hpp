#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include <gradwire/transport.hpp>

namespace gradwire::nccl {

/// The memory that NCCL has registered with one device. It registers one large pool anew for every
/// connection, so equal regions share a registration. None outlives NCCL's last hold on it, and so none goes
/// stale. Safe from any thread.
class Registry {
 public:
  struct Entry {
    Region region;
    /// Null if the memory is moved by copying.
    std::unique_ptr<const Registration> registration;
    int holds = 0;
  };

  /// Throws Error only for a GPU's memory: the host's can still be copied.
  Entry& hold(Transport& transport, const Region& region);
  void release(Entry& entry);

 private:
  using Key = std::tuple<const std::byte*, std::size_t, Device::Kind>;
  static Key key_of(const Region& region) {
    return {region.bytes.data(), region.bytes.size(), region.device.kind};
  }

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
};

}  // namespace gradwire::nccl
