#include "collective/allocator.hpp"

#include <algorithm>
#include <functional>
#include <iterator>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/memory_room.hpp"
#include "collective/pass.hpp"
#include "transport/registering.hpp"

namespace gradwire {
namespace {

using Direct = GpuConfig::Direct;

constexpr std::size_t scratch_bytes = window_size * max_slice_bytes;
static_assert(scratch_bytes % Gpu::adapter_page == 0);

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

void register_on_host(const Allocation& allocation, const Session& session) {
  const Region region{allocation.bytes, allocation.file.get()};
  allocation.registrations.clear();
  for (const Carrier& carrier : session.carriers())
    allocation.registrations.push_back(try_to_register(*carrier.transport, region, LogLevel::warning));
}

// An adapter keeps its own hold on a DMA-BUF, so the file need not stay open.
std::unique_ptr<Registration> register_on_gpu(Transport& transport, Gpu& gpu, std::span<std::byte> bytes,
                                              Direct ways) {
  std::string obstacles;
  for (const Direct way : {Direct::dma_buf, Direct::peermem}) {
    if (ways != way && ways != Direct::automatic) continue;
    const char* how = way == Direct::dma_buf ? "as a DMA-BUF" : "by address, which needs nvidia-peermem";
    try {
      const Descriptor file = way == Direct::dma_buf ? gpu.export_dma_buf(bytes) : Descriptor{};
      auto registration = transport.register_memory({bytes, file.get(), gpu.info().device});
      log(LogLevel::info, "allocate: {} reaches {} {}", transport.name(), to_string(gpu.info().device), how);
      return registration;
    } catch (const Error& error) {
      obstacles += fmt::format(". Not {}: {}", how, error.what());
    }
  }
  log(LogLevel::warning, "allocate: {} will copy this memory of {} through pinned buffers{}",
      transport.name(), to_string(gpu.info().device), obstacles);
  return nullptr;
}

}  // namespace

std::shared_ptr<const Allocation> Allocator::allocate(std::size_t bytes, const Session& session) {
  require_host_memory(bytes, "allocate");
  const bool peers_may_map = std::ranges::any_of(session.carriers(), [](const Carrier& carrier) {
    return carrier.transport->capabilities().same_host_only;
  });
  auto allocation = std::make_shared<Allocation>();
  if (!peers_may_map || !try_to_share(*allocation, bytes)) allocation->mapping = Mapping(bytes);

  allocation->bytes = allocation->mapping.bytes();
  register_on_host(*allocation, session);
  return remember(std::move(allocation));
}

void Allocator::register_anew(const Session& session) {
  const std::scoped_lock lock(mutex_);
  for (const auto& entry : by_start_) {
    if (const auto allocation = entry.second.lock()) register_on_host(*allocation, session);
  }
}

std::shared_ptr<const Allocation> Allocator::allocate(std::size_t bytes, const Session& session, Gpu& gpu,
                                                      bool for_links) {
  const GpuInfo& info = gpu.info();
  if (bytes > info.memory_bytes) {
    fail<OutOfMemory>("allocate: {} bytes are more than the {} of {}", bytes, info.memory_bytes,
                      to_string(info.device));
  }
  const Direct ways = for_links ? session.config().gpu.direct : Direct::off;
  const auto is_direct = [&](const Carrier& carrier) {
    return ways != Direct::off && carrier.transport->capabilities().takes_device_memory;
  };
  const std::size_t whole_pages = (bytes + Gpu::adapter_page - 1) / Gpu::adapter_page * Gpu::adapter_page;
  const std::size_t size =
      whole_pages + (std::ranges::any_of(session.carriers(), is_direct) ? scratch_bytes : 0);

  auto allocation = std::make_shared<Allocation>();
  allocation->device = info.device;
  allocation->gpu_memory = gpu.allocate_for_adapters(size);
  const std::span all(allocation->gpu_memory.get(), size);
  allocation->bytes = all.first(whole_pages);
  allocation->scratch = all.subspan(whole_pages);
  for (const Carrier& carrier : session.carriers()) {
    allocation->registrations.push_back(
        is_direct(carrier) ? register_on_gpu(*carrier.transport, gpu, all, ways) : nullptr);
  }
  return remember(std::move(allocation));
}

std::shared_ptr<const Allocation> Allocator::remember(std::shared_ptr<const Allocation> allocation) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(by_start_, [](const auto& entry) { return entry.second.expired(); });
  by_start_[allocation->bytes.data()] = allocation;
  ++version_;
  if (!allocation->device.is_cpu()) has_used_gpu_ = true;
  return allocation;
}

std::shared_ptr<const Allocation> Allocator::find(std::span<const std::byte> bytes) const {
  const std::scoped_lock lock(mutex_);
  return find_in(by_start_, bytes);
}

std::shared_ptr<const Allocation> Allocator::Snapshot::find(std::span<const std::byte> bytes) {
  if (version_ != allocator_.version_) {
    const std::scoped_lock lock(allocator_.mutex_);
    version_ = allocator_.version_;
    by_start_ = allocator_.by_start_;
  }
  return find_in(by_start_, bytes);
}

std::shared_ptr<const Allocation> Allocator::find_in(const ByStart& by_start,
                                                     std::span<const std::byte> bytes) {
  const auto after = by_start.upper_bound(bytes.data());
  if (after == by_start.begin()) return nullptr;
  std::shared_ptr<const Allocation> allocation = std::prev(after)->second.lock();
  if (!allocation) return nullptr;
  const bool holds_all =
      std::less_equal{}(std::to_address(bytes.end()), std::to_address(allocation->bytes.end()));
  return holds_all ? allocation : nullptr;
}

}  // namespace gradwire
