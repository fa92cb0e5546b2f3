#include "cuda/shim/fiber.hpp"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "cuda/stand_in/device.hpp"

#ifdef __SANITIZE_ADDRESS__
#define GRADWIRE_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define GRADWIRE_ASAN
#endif

#endif

namespace gradwire::shim {
namespace {

constexpr std::size_t mapping_bytes = std::size_t{256} << 10U;

thread_local Fiber* starting = nullptr;
thread_local std::size_t fibers_made = 0;

}  // namespace

Fiber::Fiber(void (*entry)()) : is_new_(true), entry_(entry), first_context_(std::make_unique<ucontext_t>()) {
  void* mapping =
      mmap(nullptr, mapping_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  const auto guard = static_cast<std::size_t>(getpagesize());
  if (mapping == MAP_FAILED || mprotect(mapping, guard, PROT_NONE) != 0)
    stand_in::misuse("there is no memory for a fiber's stack");
  mapping_ = static_cast<std::byte*>(mapping);
  stack_ = mapping_ + guard;
  // Stacks that ended at the same offset would all compete for the same few sets of the cache.
  stack_bytes_ = mapping_bytes - guard - fibers_made++ % 64 * 320;
  getcontext(first_context_.get());
  first_context_->uc_stack = {.ss_sp = mapping_ + guard, .ss_flags = 0, .ss_size = stack_bytes_};
  makecontext(first_context_.get(), start, 0);
}

Fiber::~Fiber() {
  if (mapping_ == nullptr) return;
  ASAN_UNPOISON_MEMORY_REGION(mapping_, mapping_bytes);
  munmap(mapping_, mapping_bytes);
}

void Fiber::start() {
  starting->arrive();
  starting->entry_();
}

// AddressSanitizer would take the jump for an exception, and forget the frames that are only suspended.
[[gnu::noinline, gnu::no_sanitize_address]] void Fiber::jump() {
  if (!is_new_) __builtin_longjmp(reinterpret_cast<void**>(&registers_), 1);
  is_new_ = false;
  starting = this;
  setcontext(first_context_.get());
  std::abort();
}

[[gnu::noinline, gnu::no_sanitize_address]] void Fiber::switch_to(Fiber& next) {
#ifdef GRADWIRE_ASAN
  next.previous_ = this;
  __sanitizer_start_switch_fiber(&fake_stack_, next.stack_, next.stack_bytes_);
#endif
  if (__builtin_setjmp(reinterpret_cast<void**>(&registers_)) == 0) next.jump();
  arrive();
}

void Fiber::arrive() {
#ifdef GRADWIRE_ASAN
  __sanitizer_finish_switch_fiber(fake_stack_, &previous_->stack_, &previous_->stack_bytes_);
#endif
}

}  // namespace gradwire::shim
