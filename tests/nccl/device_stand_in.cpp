// Takes the place of two functions of libibverbs, by their manual page, for all libraries of the process.

#include "nccl/device_stand_in.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

struct ibv_mr;
struct ibv_pd;

namespace gradwire::testing {
namespace {

constexpr std::size_t page_bytes = 4096;
DeviceMemory device{.file = -1};

ibv_mr* really_register(ibv_pd* domain, void* pages, std::size_t length, std::uint64_t iova,
                        unsigned access) {
  const auto real = reinterpret_cast<decltype(&really_register)>(
      dlsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD), "ibv_reg_mr_iova2"));
  return real(domain, pages, length, iova, access);
}

}  // namespace

DeviceMemory make_device_memory(std::size_t size) {
  const int file = memfd_create("device", MFD_CLOEXEC);
  constexpr std::size_t offset = 3 * page_bytes;
  if (ftruncate(file, static_cast<off_t>(offset + size)) != 0) _exit(2);
  void* view = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
  void* address = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return device = {static_cast<std::byte*>(address), file, offset, {static_cast<std::byte*>(view), size}};
}

extern "C" [[gnu::visibility("default")]] ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address,
                                                                   std::size_t length, std::uint64_t iova,
                                                                   unsigned access) {
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(device.address);
  return really_register(domain, offset < device.view.size() ? &device.view[offset] : address, length, iova,
                         access);
}

extern "C" [[gnu::visibility("default")]] ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* domain, std::uint64_t offset,
                                                                    std::size_t length, std::uint64_t iova,
                                                                    int file, int access) {
  // Without device memory this is a kernel or driver that has no DMA-BUF support.
  errno = device.file < 0                     ? EOPNOTSUPP
          : file != device.file               ? EBADF
          : (offset - iova) % page_bytes != 0 ? EINVAL
                                              : 0;
  if (errno != 0) return nullptr;
  return really_register(domain, device.view.data() + (offset - device.file_offset), length, iova, access);
}

}  // namespace gradwire::testing
