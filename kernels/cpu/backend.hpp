#pragma once

#include "kernels/backend.hpp"

namespace gradwire::kernels::cpu {

Backend& backend();

// The kernels, on as many threads as the launch allows.

void run(const Fill& fill);
void run(const Copy& copy);
void run(const Cast& cast);
void run(const RoundToBf16& round);
void run(const Gather& gather);
void run(const GatherBackward& gather);
void run(const Lookup& lookup);
void run(const LookupBackward& lookup);
void run(const Unary& unary);
void run(const UnaryBackward& unary);
void run(const Binary& binary);
void run(const Compare& compare);
void run(const Dropout& dropout);
void run(const Check& check);
void run(const Sum& sum);
void run(const SumsOfSquares& sums);
void run(const ArgMax& search);
void run(const Softmax& softmax);
void run(const CrossEntropy& loss);
void run(const CrossEntropyBackward& loss);
void run(const LayerNorm& norm);
void run(const LayerNormBackward& norm);
void run(const BatchMoments& moments);
void run(const BatchStatistics& statistics);
void run(const BatchNorm& norm);
void run(const BatchGradientSums& sums);
void run(const BatchNormBackward& norm);
void run(const CausalAttention& attention);
void run(const CausalAttentionBackward& attention);
void run(const MatMul& product);
void run(const MatMulBf16& product);
void run(const PairwiseDots& dots);
void run(const PairwiseDotsBackward& dots);
void run(const Conv& conv);
void run(const ConvBackward& conv);
void run(const ConvBf16& conv);
void run(const ConvBf16Backward& conv);
void run(const Pool& pool);
void run(const PoolBackward& pool);
void run(const SgdUpdate& update);
void run(const AdamWUpdate& update);
void run(const Encode& encode);
void run(const Decode& decode);

}  // namespace gradwire::kernels::cpu
