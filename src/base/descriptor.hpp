#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include <gradwire/export.hpp>

namespace gradwire {

/// Owns a file descriptor that a forked child does not inherit. A socket that lived on in a child would hide
/// its parent's death from the peers.
class GRADWIRE_API Descriptor {
 public:
  /// Takes the result of `system_call`, during which no thread can fork. On -1 the result is empty, and errno
  /// tells why.
  static Descriptor open(const std::function<int()>& system_call);

  Descriptor() = default;
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor() { reset(); }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  void reset() noexcept;

 private:
  int number_ = -1;
  std::uint32_t generation_ = 0;
};

/// Rises in a forked child. An object that remembers it can tell that it is only a copy.
GRADWIRE_API std::uint32_t fork_generation();

/// What errno says now.
GRADWIRE_API std::string errno_text();

/// Throws an Error that says "`what`: " and what errno says.
[[noreturn]] GRADWIRE_API void fail_with_errno(std::string_view what);

/// Whether errno only says that a non-blocking call should be made again later.
bool should_retry();

}  // namespace gradwire
