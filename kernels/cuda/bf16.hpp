#pragma once

// The passes before and after a library's work in bfloat16.

#include "kernels/cuda/backend.hpp"

namespace gradwire::kernels::cuda {

/// Writes `tail.y` from `from` and the tail.
void widen(const BFloat16* from, const BiasAndRelu& tail, const Site& site);

// Between our filters and cuDNN's, which have their input channels last.

void round_filters(const ConvShape& shape, const float* ours, BFloat16* theirs, const Site& site);
void widen_filters(const ConvShape& shape, const BFloat16* theirs, float* ours, const Site& site);

/// Copies a row-major matrix into a larger one with no gaps, and fills that up with zeros. Its rows
/// start on 16 bytes.
struct PadMatrix {
  Index rows;
  Index columns;
  Index stride;
  const BFloat16* from;
  Index padded_rows;
  Index padded_columns;
  BFloat16* to;
};
void run(const PadMatrix& pad, const Site& site);

/// Writes `tail.y` from the corner of a larger matrix, what it held if it accumulates, and the tail.
struct TrimMatrix {
  const float* from;
  Index stride;
  bool accumulate;
  BiasAndRelu tail;
};
void run(const TrimMatrix& trim, const Site& site);

}  // namespace gradwire::kernels::cuda
