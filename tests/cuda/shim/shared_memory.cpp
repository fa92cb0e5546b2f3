#include "cuda/shim/shared_memory.hpp"

#include <link.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

namespace gradwire::shim {
namespace {

constexpr std::byte poison{0xff};

bool contains(std::span<std::byte> bytes, const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(bytes.data()) <
         bytes.size();
}

/// This thread's block of thread-local storage for the library that has `variable`.
std::span<std::byte> storage_around(void* variable) {
  std::span found(static_cast<std::byte*>(variable), 1);
  const auto search = [](dl_phdr_info* library, std::size_t /*size*/, void* result) {
    auto& bytes = *static_cast<std::span<std::byte>*>(result);
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_TLS || library->dlpi_tls_data == nullptr) continue;
      const std::span storage(static_cast<std::byte*>(library->dlpi_tls_data), segment.p_memsz);
      if (!contains(storage, bytes.data())) continue;
      bytes = storage;
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(search, &found);
  return found;
}

bool is_poison(std::span<const std::byte> bytes) {
  return bytes[0] == poison && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

std::span<std::byte> without_poison_at_ends(std::span<std::byte> bytes) {
  const auto step = [&] { return std::min<std::size_t>(bytes.size(), 1024); };
  while (!bytes.empty() && is_poison(bytes.first(step()))) bytes = bytes.subspan(step());
  while (!bytes.empty() && is_poison(bytes.last(step()))) bytes = bytes.first(bytes.size() - step());
  return bytes;
}

}  // namespace

void SharedMemory::begin_kernel(void* any_variable) {
  if (!contains(all_, any_variable)) all_ = storage_around(any_variable);
  std::ranges::fill(all_, poison);
  is_first_block_ = true;
}

bool SharedMemory::holds(const void* address) const { return contains(all_, address); }

void SharedMemory::begin_next_block() {
  if (std::exchange(is_first_block_, false)) used_ = without_poison_at_ends(all_);
  std::ranges::fill(used_, poison);
}

}  // namespace gradwire::shim
