// Takes the place of two functions of libibverbs, by their manual page, for all libraries of the process.

#include "support/device_registration.hpp"

#include <cerrno>

struct ibv_mr;
struct ibv_pd;

namespace gradwire::testing {
namespace {

constexpr std::size_t page_bytes = 4096;

ibv_mr* really_register(ibv_pd* domain, void* pages, std::size_t length, std::uint64_t iova,
                        unsigned access) {
  return real_verb<decltype(really_register)>("ibv_reg_mr_iova2")(domain, pages, length, iova, access);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address,
                                                                   std::size_t length, std::uint64_t iova,
                                                                   unsigned access) {
  std::byte* pages = pages_at(address);
  return really_register(domain, pages != nullptr ? pages : address, length, iova, access);
}

extern "C" [[gnu::visibility("default")]] ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* domain, std::uint64_t offset,
                                                                    std::size_t length, std::uint64_t iova,
                                                                    int file, int access) {
  std::byte* pages = pages_in(file, offset);
  if (pages == nullptr) return nullptr;
  if ((offset - iova) % page_bytes == 0) return really_register(domain, pages, length, iova, access);
  errno = EINVAL;
  return nullptr;
}

}  // namespace gradwire::testing
