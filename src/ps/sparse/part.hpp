#pragma once

// One file of a saved table: records, turned into a tensor for each of their fields.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ps/sparse/rules.hpp"
#include "tensor/safetensors.hpp"

namespace gradwire::ps {

Safetensors part_of(std::span<const std::byte> records, const SparseOptions& options);

/// Keys without a stamp get `steps`. Throws InvalidArgument if a tensor is missing or does not fit.
std::vector<std::byte> records_of(const Safetensors& part, const SparseOptions& options, std::int64_t steps);

}  // namespace gradwire::ps
