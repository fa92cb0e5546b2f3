#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "base/gpu.hpp"
#include "kernels/cuda/tickets.hpp"
#include "kernels/kernels.hpp"

namespace gradwire::kernels::cuda {

class Convolutions;
class Products;

/// Where one launch goes, and what it may use there. The GPU is current.
struct Site {
  /// Uninitialised. It may be let go as soon as the work on it is queued.
  template <class T>
  [[nodiscard]] std::shared_ptr<T> scratch(Index count) const {
    if (count == 0) return nullptr;
    return std::reinterpret_pointer_cast<T>(
        gpu.allocate(static_cast<std::size_t>(count) * sizeof(T), stream));
  }

  void clear(float* to, Index count) const {
    gpu.clear(to, static_cast<std::size_t>(count) * sizeof(float), stream);
  }

  Gpu& gpu;
  Stream stream;
  bool tf32;
  Tickets& tickets;
  Products& products;
  Convolutions& convolutions;
};

/// The largest power of two, up to `most`, that divides an address.
inline Index alignment_of(const void* address, std::uintptr_t most) {
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(address) | most;
  return static_cast<Index>(bits & -bits);
}

// The kernels. Each queues its work and returns.

void run(const Fill& fill, const Site& site);
void run(const Copy& copy, const Site& site);
void run(const Cast& cast, const Site& site);
void run(const RoundToBf16& round, const Site& site);
void run(const Gather& gather, const Site& site);
void run(const GatherBackward& gather, const Site& site);
void run(const Lookup& lookup, const Site& site);
void run(const LookupBackward& lookup, const Site& site);
void run(const Unary& unary, const Site& site);
void run(const UnaryBackward& unary, const Site& site);
void run(const Binary& binary, const Site& site);
void run(const Compare& compare, const Site& site);
void run(const Dropout& dropout, const Site& site);
void run(const Check& check, const Site& site);
void run(const Sum& sum, const Site& site);
void run(const SumsOfSquares& sums, const Site& site);
void run(const ArgMax& search, const Site& site);
void run(const Softmax& softmax, const Site& site);
void run(const CrossEntropy& loss, const Site& site);
void run(const CrossEntropyBackward& loss, const Site& site);
void run(const LayerNorm& norm, const Site& site);
void run(const LayerNormBackward& norm, const Site& site);
void run(const BatchMoments& moments, const Site& site);
void run(const BatchStatistics& statistics, const Site& site);
void run(const BatchNorm& norm, const Site& site);
void run(const BatchGradientSums& kernel, const Site& site);
void run(const BatchNormBackward& norm, const Site& site);
void run(const CausalAttention& kernel, const Site& site);
void run(const CausalAttentionBackward& kernel, const Site& site);
void run(const MatMul& product, const Site& site);
void run(const MatMulBf16& product, const Site& site);
void run(const PairwiseDots& dots, const Site& site);
void run(const PairwiseDotsBackward& dots, const Site& site);
void run(const Conv& conv, const Site& site);
void run(const ConvBackward& conv, const Site& site);
void run(const ConvBf16& conv, const Site& site);
void run(const ConvBf16Backward& conv, const Site& site);
void run(const Pool& pool, const Site& site);
void run(const PoolBackward& pool, const Site& site);
void run(const SgdUpdate& update, const Site& site);
void run(const AdamWUpdate& update, const Site& site);
void run(const Encode& encode, const Site& site);
void run(const Decode& decode, const Site& site);

// Their parts.

/// Adds a bias, which may be null, to each row, and then applies a ReLU if asked to.
struct BiasAndRelu {
  Index rows;
  Index columns;
  const float* bias;
  bool relu;
  float* y;
};
void run(const BiasAndRelu& tail, const Site& site);

/// Turns each of `count` row-major matrices [rows, columns] into [columns, rows].
struct Transpose {
  Index count;
  Index rows;
  Index columns;
  const float* from;
  float* to;
};
void run(const Transpose& transpose, const Site& site);

}  // namespace gradwire::kernels::cuda
