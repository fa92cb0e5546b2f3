#include "base/descriptor.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <system_error>
#include <unordered_set>
#include <utility>

#include "base/fail.hpp"

namespace gradwire {
namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_set<int> open;
  std::atomic<std::uint32_t> generation{0};
};

Registry& registry();

void close_all_in_child() {
  for (const int number : registry().open) ::close(number);
  registry().open.clear();
  ++registry().generation;
  registry().mutex.unlock();
}

// Never destroyed: a communicator with static lifetime closes its descriptors while the process exits.
Registry& registry() {
  static auto* const instance = [] {
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); }, close_all_in_child);
    return new Registry;
  }();
  return *instance;
}

}  // namespace

Descriptor Descriptor::open(const std::function<int()>& system_call) {
  Descriptor result;
  const std::scoped_lock lock(registry().mutex);
  result.number_ = system_call();
  result.generation_ = fork_generation();
  if (result) registry().open.insert(result.number_);
  return result;
}

Descriptor::Descriptor(Descriptor&& other) noexcept
    : number_(std::exchange(other.number_, -1)), generation_(other.generation_) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  std::swap(generation_, other.generation_);
  return *this;
}

void Descriptor::reset() noexcept {
  const int number = std::exchange(number_, -1);
  if (number < 0 || generation_ != fork_generation()) return;
  const std::scoped_lock lock(registry().mutex);
  registry().open.erase(number);
  ::close(number);
}

std::uint32_t fork_generation() { return registry().generation.load(std::memory_order_relaxed); }

std::string errno_text() {
  const int code = errno;
  return std::generic_category().message(code) + (code == EMFILE ? " (raise `ulimit -n`)" : "");
}

void fail_with_errno(std::string_view what) { fail<Error>("{}: {}", what, errno_text()); }

bool should_retry() { return errno == EAGAIN || errno == EINTR; }

}  // namespace gradwire
