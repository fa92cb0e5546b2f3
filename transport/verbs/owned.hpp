#pragma once

#include <cstdint>
#include <memory>

#include "base/descriptor.hpp"

namespace gradwire::verbs {

/// A forked child shares its parent's connection to the adapter, so destroying a copy would destroy the
/// original.
template <auto destroy>
struct Release {
  void operator()(auto* handle) const {
    if (generation == fork_generation()) destroy(handle);
  }

  std::uint32_t generation = fork_generation();
};

template <class Handle, auto destroy>
using Owned = std::unique_ptr<Handle, Release<destroy>>;

}  // namespace gradwire::verbs
