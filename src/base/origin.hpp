#pragma once

#include <cstdint>

#include "base/descriptor.hpp"
#include "base/fail.hpp"

namespace gradwire {

/// Remembers which process made an object. A forked child has a copy without its threads and descriptors, and
/// with locks in any state, so all it can do is leave the copy alone.
class Origin {
 public:
  [[nodiscard]] bool is_this_process() const { return generation_ == fork_generation(); }

  void check() const {
    if (!is_this_process()) fail<Error>("a forked child cannot use its parent's communicator");
  }

 private:
  std::uint32_t generation_ = fork_generation();
};

}  // namespace gradwire
