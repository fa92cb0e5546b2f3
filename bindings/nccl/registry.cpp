#include "bindings/nccl/registry.hpp"

#include "base/fail.hpp"
#include "transport/registering.hpp"

namespace gradwire::nccl {
namespace {

std::unique_ptr<Registration> register_with(Transport& transport, const Region& region) {
  if (region.device.kind == Device::Kind::cpu) return try_to_register(transport, region, LogLevel::warning);
  const Capabilities capabilities = transport.capabilities();
  if (!(region.file >= 0 ? capabilities.takes_device_memory : capabilities.takes_device_addresses)) {
    fail("the transport {} cannot take GPU memory {} here", transport.name(),
         region.file >= 0 ? "as a DMA-BUF" : "by its address");
  }
  return transport.register_memory(region);
}

}  // namespace

Registry::Entry& Registry::hold(Transport& transport, const Region& region) {
  const std::scoped_lock lock(mutex_);
  auto found = entries_.find(key_of(region));
  if (found == entries_.end())
    found = entries_.emplace(key_of(region), Entry{region, register_with(transport, region)}).first;
  ++found->second.holds;
  return found->second;
}

void Registry::release(Entry& entry) {
  const std::scoped_lock lock(mutex_);
  if (--entry.holds == 0) entries_.erase(key_of(entry.region));
}

}  // namespace gradwire::nccl
