#pragma once

// Small kernels, right and wrong, for the stand-ins to judge.

#include <gradwire/device.hpp>

namespace gradwire::samples {

enum class Flaw { none, no_barrier, no_second_barrier, early_return, two_barriers, wrong_mask, stale_shared };

inline constexpr int block_threads = 128;

/// Replaces each value by its block's sum, twice.
void sum_twice(float* values, unsigned blocks, Flaw flaw, Stream stream = {});

/// Doubles four values at a time. It is a plain kernel, started with <<<>>>.
void double_fours(float* values, unsigned fours, Stream stream = {});

/// What each lane of a warp gets from four shuffles of its own number, in groups of eight.
void shuffle_lanes(int* results);

}  // namespace gradwire::samples
