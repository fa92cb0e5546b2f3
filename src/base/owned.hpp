#pragma once

#include <cstdint>
#include <memory>

#include "base/descriptor.hpp"

namespace gradwire {

/// A forked child shares what its parent has opened, such as an adapter, so destroying a copy would harm the
/// original.
template <auto destroy>
struct Release {
  void operator()(auto* handle) const {
    if (generation == fork_generation()) destroy(handle);
  }

  std::uint32_t generation = fork_generation();
};

/// Owns a handle of a C library.
template <class Object, auto destroy>
using Owned = std::unique_ptr<Object, Release<destroy>>;

}  // namespace gradwire
