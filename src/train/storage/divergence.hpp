#pragma once

// Finding out that ranks which should have the same model do not.

#include <cstdint>
#include <span>
#include <vector>

#include <gradwire/communicator.hpp>
#include <gradwire/module.hpp>

namespace gradwire::train {

/// A CRC-32 of each tensor's bits.
std::vector<std::uint32_t> hashes_of(std::span<const NamedTensor> tensors);

/// All ranks call it together. Unless their hashes are equal, it throws the same Mismatch on all, which names
/// those that differ from the most, and the first tensor in which they do.
void require_same_hashes(Communicator& world, std::span<const NamedTensor> tensors,
                         std::span<const std::uint32_t> hashes, std::int64_t step);

}  // namespace gradwire::train
