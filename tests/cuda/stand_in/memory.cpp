#include "cuda/stand_in/memory.hpp"

#include <fmt/core.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>

namespace gradwire::stand_in {
namespace {

constexpr std::size_t guard_bytes = 256;
constexpr std::size_t large_page = std::size_t{2} << 20U;
constexpr int poison = 0xff;

/// Signalling NaNs, so that even arithmetic in place changes them.
constexpr auto guard_pattern = [] {
  std::array<unsigned char, 4 * guard_bytes> pattern{};
  for (std::size_t i = 0; i < pattern.size(); ++i) pattern[i] = i % 2 == 0 ? 0xa5 : 0xff;
  return pattern;
}();

const unsigned char* pattern_at(const std::byte* address) {
  return &guard_pattern[reinterpret_cast<std::uintptr_t>(address) % 2];
}

std::array<std::span<std::byte>, 2> guards_of(std::span<std::byte> block, std::size_t bytes) {
  return {block.first(guard_bytes), block.subspan(guard_bytes + bytes)};
}

struct Table {
  std::mutex mutex;
  std::map<const void*, std::shared_ptr<Allocation>> live;
  /// The last small ones that were freed, so that a stale pointer does not at once become valid again.
  std::deque<std::shared_ptr<Allocation>> quarantine;
};

Table& table() {
  static auto* const instance = new Table;
  return *instance;
}

/// What a pretended DMA-BUF contains.
struct Export {
  std::uint64_t magic = 0x6677'2d64'6d61'6275;
  std::span<std::byte> range;
};

}  // namespace

Allocation::Allocation(cudaMemoryType type, Context& context, std::size_t bytes)
    : type_(type), context_(context) {
  const bool is_device = type == cudaMemoryTypeDevice;
  require(bytes <= (is_device ? options().memory_bytes : std::size_t{16} << 30U), cudaErrorMemoryAllocation);
  // Blocks are whole pairs of guards, so that a small allocation is aligned to no more than CUDA promises.
  const std::size_t size = (bytes + 4 * guard_bytes - 1) / (2 * guard_bytes) * (2 * guard_bytes);
  const std::size_t alignment = !is_device ? 4096 : bytes >= large_page ? large_page : guard_bytes;
  const std::size_t charge = is_device ? bytes : 0;
  if ((context.used_bytes += charge) <= options().memory_bytes || !is_device)
    block_ = alignment == guard_bytes ? arena().take(size, 0, 2 * guard_bytes)
                                      : arena().take(size, guard_bytes, alignment);
  if (block_.empty()) context.used_bytes -= charge;
  require(!block_.empty(), cudaErrorMemoryAllocation);

  bytes_ = block_.subspan(guard_bytes, bytes);
  std::memset(arena().alias_of(bytes_.data()), poison, bytes);
  for (const std::span<std::byte> guard : guards_of(block_, bytes))
    std::memcpy(arena().alias_of(guard.data()), pattern_at(guard.data()), guard.size());
  ASAN_POISON_MEMORY_REGION(block_.data(), block_.size());
  ASAN_UNPOISON_MEMORY_REGION(bytes_.data(), bytes);
  count_allocation();
}

Allocation::Allocation(Context& context, std::span<std::byte> callers)
    : type_(cudaMemoryTypeHost), context_(context), bytes_(callers) {}

Allocation::~Allocation() {
  if (is_callers()) return;
  const std::byte* alias = arena().alias_of(bytes_.data());
  if (*alias != std::byte{poison} || std::memcmp(alias, alias + 1, bytes_.size() - 1) != 0)
    misuse(fmt::format("an allocation of {} bytes was written after it was freed", bytes_.size()));
  arena().give_back(block_);
}

Arena& Allocation::arena() const { return type_ == cudaMemoryTypeDevice ? Arena::device() : Arena::host(); }

bool Allocation::holds(const void* first, std::size_t count) const {
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(first) - reinterpret_cast<std::uintptr_t>(bytes_.data());
  return offset <= bytes_.size() && count <= bytes_.size() - offset;
}

bool Allocation::is_reachable_from(int device) const {
  return type_ != cudaMemoryTypeDevice || context_.device == device;
}

void Allocation::mark_freed() {
  is_freed_ = true;
  if (is_callers()) return;
  check_guards("something");
  std::memset(arena().alias_of(bytes_.data()), poison, bytes_.size());
  ASAN_POISON_MEMORY_REGION(block_.data(), block_.size());
  if (type_ == cudaMemoryTypeDevice) context_.used_bytes -= bytes_.size();
}

void Allocation::check_guards(std::string_view suspect) const {
  if (is_callers()) return;
  for (const std::span<std::byte> guard : guards_of(block_, bytes_.size())) {
    if (std::memcmp(arena().alias_of(guard.data()), pattern_at(guard.data()), guard.size()) != 0) {
      misuse(fmt::format("{} wrote {} of an allocation of {} bytes", suspect,
                         guard.data() == block_.data() ? "before the start" : "past the end", bytes_.size()));
    }
  }
}

void* add_allocation(std::shared_ptr<Allocation> allocation) {
  void* address = allocation->bytes().data();
  const std::scoped_lock lock(table().mutex);
  table().live[address] = std::move(allocation);
  return address;
}

void free_allocation(const std::shared_ptr<Allocation>& allocation) {
  constexpr std::size_t most_quarantined = 32;
  constexpr std::size_t most_quarantined_bytes = std::size_t{16} << 10U;
  const std::scoped_lock lock(table().mutex);
  require(table().live.erase(allocation->bytes().data()) == 1);
  allocation->mark_freed();
  if (allocation->bytes().size() <= most_quarantined_bytes) table().quarantine.push_back(allocation);
  if (table().quarantine.size() > most_quarantined) table().quarantine.pop_front();
}

std::shared_ptr<Allocation> find_allocation(const void* address) {
  const std::scoped_lock lock(table().mutex);
  auto found = table().live.upper_bound(address);
  if (found == table().live.begin()) return nullptr;
  return (--found)->second->holds(address, 1) ? found->second : nullptr;
}

std::byte* alias_of(const void* device_address) {
  const std::shared_ptr<Allocation> allocation = find_allocation(device_address);
  if (!allocation || allocation->type() != cudaMemoryTypeDevice) return nullptr;
  return Arena::device().alias_of(device_address);
}

int export_dma_buf(std::span<std::byte> range) {
  const Export record{.range = range};
  const int file = memfd_create("stand-in DMA-BUF", MFD_CLOEXEC);
  require(file >= 0 && pwrite(file, &record, sizeof record, 0) == sizeof record, cudaErrorOperatingSystem);
  return file;
}

std::span<std::byte> range_of_dma_buf(int descriptor) {
  Export record;
  const bool is_ours =
      pread(descriptor, &record, sizeof record, 0) == sizeof record && record.magic == Export{}.magic;
  return is_ours ? record.range : std::span<std::byte>{};
}

}  // namespace gradwire::stand_in
