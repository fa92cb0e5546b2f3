#pragma once

// For tests that also run on real GPUs.

#include <string>

#include <gradwire/connect_options.hpp>

#include "base/gpu.hpp"
#include "base/module.hpp"
#include "support/catch.hpp"

namespace gradwire::testing {

inline constexpr std::size_t mebibyte = std::size_t{1} << 20;

/// Whether this machine has what `size` ranks on that back end need.
inline bool can_run(const std::string& backend, int size) {
  try {
    if (backend == "nccl") load_module("nccl", "gradwire_nccl_library");
    if (std::ssize(list_gpus()) >= (backend == "nccl" ? size : 1)) return true;
    WARN("skipped: NCCL needs a GPU for each of " << size << " ranks");
  } catch (const Absent& absent) {
    WARN("skipped: " << absent.what());
  }
  return false;
}

inline ConnectOptions over(const std::string& backend) { return {.gpu = {.backend = backend}}; }

}  // namespace gradwire::testing
