#include "nccl/device_stand_in.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "support/device_registration.hpp"

namespace gradwire::testing {
namespace {

DeviceMemory device{.file = -1};

}  // namespace

DeviceMemory make_device_memory(std::size_t size) {
  const int file = memfd_create("device", MFD_CLOEXEC);
  constexpr std::size_t offset = std::size_t{3} * 4096;
  if (ftruncate(file, static_cast<off_t>(offset + size)) != 0) _exit(2);
  void* view = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
  void* address = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return device = {static_cast<std::byte*>(address), file, offset, {static_cast<std::byte*>(view), size}};
}

std::byte* pages_at(void* address) {
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(device.address);
  return offset < device.view.size() ? &device.view[offset] : nullptr;
}

std::byte* pages_in(int file, std::uint64_t offset) {
  if (device.file >= 0 && file == device.file) return device.view.data() + (offset - device.file_offset);
  // Without device memory this is a kernel or driver that has no DMA-BUF support.
  errno = device.file < 0 ? EOPNOTSUPP : EBADF;
  return nullptr;
}

}  // namespace gradwire::testing
