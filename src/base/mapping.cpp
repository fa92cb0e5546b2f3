#include "base/mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "base/fail.hpp"

namespace gradwire {
namespace {

std::span<std::byte> map(std::size_t bytes, int protection, int flags, int file) {
  void* start = mmap(nullptr, bytes, protection, flags, file, 0);
  if (start == MAP_FAILED) fail<Error>("cannot map {} bytes: {}", bytes, errno_text());
  madvise(start, bytes, MADV_DONTFORK);
  madvise(start, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), bytes};
}

std::size_t sealed_size(const Descriptor& file) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0) {
    fail<Error>("cannot map memory whose size is not sealed");
  }
  return static_cast<std::size_t>(status.st_size);
}

}  // namespace

Descriptor make_memory_file(std::size_t bytes) {
  // Growing a file beyond this limit would raise SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    fail<Error>("{} bytes of shared memory exceed the file size limit of {} (`ulimit -f`)", bytes,
                limit.rlim_cur);
  }
  Descriptor file =
      Descriptor::open([] { return memfd_create("gradwire", MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (!file || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    fail_with_errno("cannot make shared memory");
  }
  return file;
}

void forbid_new_writers(const Descriptor& memory_file) {
  fcntl(memory_file.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
}

Mapping::Mapping(std::size_t bytes)
    : bytes_(map(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)) {}

Mapping::Mapping(const Descriptor& memory_file, Access access)
    : bytes_(map(sealed_size(memory_file), access == Access::write ? PROT_READ | PROT_WRITE : PROT_READ,
                 MAP_SHARED, memory_file.get())) {}

Mapping::Mapping(Mapping&& other) noexcept
    : bytes_(std::exchange(other.bytes_, {})), generation_(other.generation_) {}

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  std::swap(generation_, other.generation_);
  return *this;
}

Mapping::~Mapping() {
  if (!bytes_.empty() && generation_ == fork_generation()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace gradwire
