#pragma once

// Checks of a tensor's values. The CPU's throw at once. A GPU's are queued like any kernel, and what they
// find comes back with the next thing that this thread reads from that GPU.

#include <vector>

#include <gradwire/tensor.hpp>

#include "base/gpu.hpp"
#include "kernels/requirement.hpp"

namespace gradwire {

/// Makes `synchronize` on this thread wait for that GPU.
void note_use_of(Device gpu);

void require_values(const Tensor& x, const kernels::Requirement& requirement);

/// Reads from a GPU after the work on its stream, and throws what this thread's checks there have found.
void download_checked(Device device, std::vector<Gpu::Download> parts);

/// Waits for this thread's checks on every GPU, if there are any, and throws what they have found.
void raise_objections();

/// Drops them instead, for when the work that they belong to has failed anyway.
void forget_objections() noexcept;

}  // namespace gradwire
