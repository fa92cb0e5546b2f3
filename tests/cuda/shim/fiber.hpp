#pragma once

#include <ucontext.h>

#include <array>
#include <cstddef>
#include <memory>

namespace gradwire::shim {

/// A stack to switch to and from without a system call, which swapcontext would make.
class Fiber {
 public:
  /// The stack that the thread is on when it first switches away.
  Fiber() = default;
  /// `entry` never returns.
  explicit Fiber(void (*entry)());
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Called on the running fiber. Returns when another switches back to it.
  void switch_to(Fiber& next);

 private:
  static void start();
  [[noreturn]] void jump();
  void arrive();

  std::array<void*, 5> registers_{};
  bool is_new_ = false;
  void (*entry_)() = nullptr;
  std::unique_ptr<ucontext_t> first_context_;
  std::byte* mapping_ = nullptr;

  // For AddressSanitizer.
  const void* stack_ = nullptr;
  std::size_t stack_bytes_ = 0;
  void* fake_stack_ = nullptr;
  Fiber* previous_ = nullptr;
};

}  // namespace gradwire::shim
