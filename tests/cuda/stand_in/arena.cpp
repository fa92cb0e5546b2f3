#include "cuda/stand_in/arena.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <string_view>
#include <utility>

#include "cuda/stand_in/device.hpp"

namespace gradwire::stand_in {
namespace {

constexpr std::size_t arena_bytes = std::size_t{32} << 30U;
constexpr std::size_t large_page = std::size_t{2} << 20U;

std::size_t round_up(std::size_t value, std::size_t unit) { return (value + unit - 1) / unit * unit; }

void check(bool worked, const char* action) {
  if (!worked) misuse(fmt::format("cannot {} the pretended memory: {}", action, std::strerror(errno)));
}

std::byte* map_aligned(int file, int protection) {
  void* room = mmap(nullptr, arena_bytes + large_page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check(room != MAP_FAILED, "reserve");
  void* first = reinterpret_cast<void*>(round_up(reinterpret_cast<std::uintptr_t>(room), large_page));
  check(mmap(first, arena_bytes, protection, MAP_SHARED | MAP_FIXED, file, 0) == first, "map");
  madvise(first, arena_bytes, MADV_DONTDUMP);
  return static_cast<std::byte*>(first);
}

struct sigaction earlier_action;

void explain_fault(int signal, siginfo_t* fault, void* /*context*/) {
  constexpr std::string_view text =
      "stand-in GPU: the host touched device memory, or a kernel went far outside its allocation\n";
  if (fault->si_code > 0 && Arena::device().contains(fault->si_addr))
    std::ignore = write(STDERR_FILENO, text.data(), text.size());
  // The fault recurs for the earlier handler, which may in turn hand it back.
  const struct sigaction next = std::exchange(earlier_action, {});
  sigaction(signal, &next, nullptr);
  if (fault->si_code <= 0) raise(signal);
}

/// Catch2 replaces the handler for each test case, so this is done again and again.
void watch_for_faults() {
  struct sigaction ours {};
  ours.sa_sigaction = explain_fault;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  struct sigaction found {};
  sigaction(SIGSEGV, &ours, &found);
  if (found.sa_sigaction != explain_fault) earlier_action = found;
}

}  // namespace

Arena& Arena::device() {
  static auto* const arena = new Arena(PROT_NONE);
  return *arena;
}

Arena& Arena::host() {
  static auto* const arena = new Arena(PROT_READ | PROT_WRITE);
  return *arena;
}

Arena::Arena(int protection) : gaps_{{0, arena_bytes}} {
  const int file = memfd_create("stand-in GPU", MFD_CLOEXEC);
  check(file >= 0 && ftruncate(file, arena_bytes) == 0, "make");
  first_ = map_aligned(file, protection);
  alias_ = map_aligned(file, PROT_READ | PROT_WRITE);
  close(file);
}

Arena::Opened::Opened() {
  Arena& arena = device();
  const std::scoped_lock lock(arena.mutex_);
  ++arena.openers_;
  arena.open_to_top();
}

Arena::Opened::~Opened() {
  Arena& arena = device();
  const std::scoped_lock lock(arena.mutex_);
  if (--arena.openers_ > 0) return;
  // Changing the protection costs time for each mapped page, so those that are out of use are unmapped now
  // and then. Their contents stay in the file.
  if (++arena.closings_ % 64 == 0) madvise(arena.first_, arena.open_bytes_, MADV_DONTNEED);
  check(mprotect(arena.first_, std::exchange(arena.open_bytes_, 0), PROT_NONE) == 0, "close");
  watch_for_faults();
}

void Arena::open_to_top() {
  static const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t top = round_up(gaps_.rbegin()->first, page);
  if (openers_ == 0 || top <= open_bytes_) return;
  check(mprotect(first_, top, PROT_READ | PROT_WRITE) == 0, "open");
  open_bytes_ = top;
}

std::span<std::byte> Arena::take(std::size_t bytes, std::size_t lead, std::size_t alignment) {
  const std::scoped_lock lock(mutex_);
  if (this == &device()) watch_for_faults();
  for (const auto& entry : gaps_) {
    const auto [gap, size] = entry;  // a copy, since the entry is erased
    const std::size_t begin = round_up(gap + lead, alignment) - lead;
    const std::size_t end = begin + bytes;
    if (end > gap + size || end == arena_bytes) continue;
    gaps_.erase(gap);
    if (begin > gap) gaps_[gap] = begin - gap;
    if (end < gap + size) gaps_[end] = gap + size - end;
    open_to_top();
    return {first_ + begin, bytes};
  }
  return {};
}

void Arena::give_back(std::span<std::byte> block) {
  const std::scoped_lock lock(mutex_);
  const auto join_with_next = [&](auto gap) {
    const auto next = std::next(gap);
    if (gap->first + gap->second != next->first) return;
    gap->second += next->second;
    gaps_.erase(next);
  };
  const auto gap = gaps_.emplace(block.data() - first_, block.size()).first;
  join_with_next(gap);
  if (gap != gaps_.begin()) join_with_next(std::prev(gap));
}

bool Arena::contains(const void* address) const {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(first_) < arena_bytes;
}

std::byte* Arena::alias_of(const void* address) const {
  return alias_ + (static_cast<const std::byte*>(address) - first_);
}

}  // namespace gradwire::stand_in
