#pragma once

// Every kernel, as the plain arguments of one launch. A kernel checks nothing and allocates no result: it
// writes to the memory that it is given. Extents and strides count elements.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>

#include <gradwire/dtype.hpp>
#include <gradwire/shape.hpp>

#include "kernels/codec.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/requirement.hpp"

namespace gradwire::kernels {

using Index = std::int64_t;

/// The step along each axis of a shape. Zero repeats an element.
using Strides = std::array<Index, Shape::max_axes>;

template <class Pointer>
struct Strided {
  Pointer data;
  Strides strides;
};

/// An array seen as [outer, extent, inner] around one of its axes.
struct AroundAxis {
  Index outer;
  Index extent;
  Index inner;
};

// Moving elements.

/// Each element gets the first `element_size` bytes of `bits`.
struct Fill {
  Index count;
  std::size_t element_size;
  std::uint64_t bits;
  void* to;
};

struct Copy {
  Shape shape;
  std::size_t element_size;
  Strided<const void*> from;
  Strided<void*> to;
};

struct Cast {
  Index count;
  const void* from;
  DType from_dtype;
  void* to;
  DType to_dtype;
};

/// Rounds as `BFloat16` does, except that it may make zeros of subnormal numbers.
struct RoundToBf16 {
  Index count;
  const float* x;
  BFloat16* y;
};

/// to[o][p][i] = from[o][index[o][p][i]][i], for p below `picks`.
struct Gather {
  AroundAxis source;
  Index picks;
  std::size_t element_size;
  const void* from;
  const Index* index;
  void* to;
};

struct GatherBackward {
  AroundAxis source;
  Index picks;
  const float* dy;
  const Index* index;
  float* dx;
};

/// `count` indices into a table [rows, width].
struct LookupShape {
  Index count;
  Index rows;
  Index width;
};

struct Lookup {
  LookupShape shape;
  const Index* index;
  const float* table;
  float* y;
};

/// Adds to `dtable`, in an order that does not vary.
struct LookupBackward {
  LookupShape shape;
  const Index* index;
  const float* dy;
  float* dtable;
};

// Element by element. The output may be one of the inputs.

struct Unary {
  UnaryOp op;
  Index count;
  const float* x;
  float* y;
};

struct UnaryBackward {
  UnaryOp op;
  Index count;
  /// The input or the output, as the op asks.
  const float* saved;
  const float* dy;
  float* dx;
};

struct Binary {
  BinaryOp op;
  Shape shape;
  Strided<const float*> a;
  Strided<const float*> b;
  Strided<float*> y;
};

/// Writes 1 or 0.
struct Compare {
  enum class Relation : std::uint8_t { less, less_equal, equal };

  Relation relation;
  Shape shape;
  /// Of both inputs: float32 or float64.
  DType dtype;
  Strided<const void*> a;
  Strided<const void*> b;
  Strided<float*> y;
};

/// Element i is kept or dropped by `random_word(key, first_counter + i)`, so it is its own backward kernel.
struct Dropout {
  Index count;
  float probability;
  std::uint64_t key;
  std::uint64_t first_counter;
  const float* x;
  float* y;
};

/// Files an objection if an element breaks the requirement and none is filed yet. Which of several elements
/// it names is open. A GPU's kernels that follow are queued before anybody reads it, so they must stay in
/// bounds whatever their indices are.
struct Check {
  Requirement requirement;
  Index count;
  DType dtype;
  const void* x;
  Objection* objection;
};

// Reductions. Their bits do not depend on the number of threads.

struct Sum {
  AroundAxis shape;
  double divisor;
  const float* x;
  float* y;
};

struct Segment {
  Index offset;
  Index count;
};

/// One result for each segment of x, which is not finite only if some element is not. The list itself is in
/// host memory, and is read during the launch.
struct SumsOfSquares {
  std::span<const Segment> segments;
  const float* x;
  double* results;
};

struct ArgMax {
  AroundAxis shape;
  const float* x;
  Index* y;
};

struct Softmax {
  Index rows;
  Index columns;
  bool logarithm;
  const float* x;
  float* y;
};

/// A row whose label is `ignored` has no loss and no gradient, whatever its logits are.
struct CrossEntropy {
  Index rows;
  Index classes;
  const float* logits;
  const Index* labels;
  Index ignored;
  float* losses;
};

struct CrossEntropyBackward {
  Index rows;
  Index classes;
  const float* logits;
  const Index* labels;
  Index ignored;
  const float* dlosses;
  float* dlogits;
};

// Normalisation. Inputs are [rows, columns], and weights and biases [columns].

/// What makes a row or a column standard: (x - mean) * inverse_deviation.
template <class Float>
struct Standardiser {
  Float* mean;
  Float* inverse_deviation;
};

/// Normalises each row, and keeps how.
struct LayerNorm {
  Index rows;
  Index columns;
  float eps;
  const float* x;
  const float* weight;
  const float* bias;
  Standardiser<float> by_row;
  float* y;
};

/// Outputs that are null are not wanted.
struct LayerNormBackward {
  Index rows;
  Index columns;
  const float* x;
  const float* weight;
  Standardiser<const float> by_row;
  const float* dy;
  /// Adds to dx, which then holds the gradient of a residual connection.
  bool accumulate;
  float* dx;
  float* dweight;
  float* dbias;
};

// Batch norm takes two passes each way. Between them lie sums, which may be added up over the ranks.

/// `sums` [2 * columns + 1] gets each column's sum, then each one's sum of squares, then `rows`. The variance
/// that follows from them is sound even if it is small beside the mean.
struct BatchMoments {
  Index rows;
  Index columns;
  const float* x;
  double* sums;
};

/// With `sums`, takes the batch's statistics, and if they are of two rows or more moves those running ones
/// that are not null. Without, takes the running ones.
struct BatchStatistics {
  Index columns;
  const double* sums;
  float momentum;
  float eps;
  float* running_mean;
  float* running_variance;
  Index* batches;
  Standardiser<float> by_column;
};

/// y = standard x * weight + bias, plus the residual if there is one, and then through a ReLU if asked.
struct BatchNorm {
  Index rows;
  Index columns;
  const float* x;
  Standardiser<const float> by_column;
  const float* weight;
  const float* bias;
  const float* residual;
  bool relu;
  float* y;
  /// With a ReLU, null or a byte for each element: 1 where the gradient passes, and else 0.
  std::uint8_t* passes;
};

/// What both backward passes read. With dz, they mean dy where it passes, or all of it without `passes`.
struct BatchNormHistory {
  Index rows;
  Index columns;
  const float* x;
  Standardiser<const float> by_column;
  const std::uint8_t* passes;
  const float* dy;
};

/// `sums` [2 * columns + 1] gets each column's sum of dz, then each one's of dz * standard x, then `rows`.
/// The first two are also the gradients of the bias and the weight, which are written unless they are null.
struct BatchGradientSums {
  BatchNormHistory history;
  double* sums;
  float* dweight;
  float* dbias;
};

/// `sums` is null if the statistics were the running ones. Outputs that are null are not wanted.
struct BatchNormBackward {
  BatchNormHistory history;
  const float* weight;
  const double* sums;
  float* dx;
  float* dresidual;
};

// Attention.

/// qkv is [batch, length, 3, heads, head_width], and y [batch, length, heads, head_width].
struct AttentionShape {
  Index batch;
  Index length;
  Index heads;
  Index head_width;
};

/// Drops from the weights [batch, heads, length, length] what `Dropout` would, though they never all exist.
struct AttentionDropout {
  float probability;
  std::uint64_t key;
  std::uint64_t first_counter;
};

struct CausalAttention {
  AttentionShape shape;
  AttentionDropout dropout;
  const float* qkv;
  float* y;
  /// [batch, heads, length]: the logarithm of each softmax's denominator, from which backward has the
  /// weights.
  float* log_sums;
  /// Allows products of bfloat16, with float32 sums. Backward must be told the same.
  bool may_round = false;
};

struct CausalAttentionBackward {
  AttentionShape shape;
  AttentionDropout dropout;
  const float* qkv;
  const float* y;
  const float* log_sums;
  const float* dy;
  float* dqkv;
  bool may_round = false;
};

// Products.

/// A matrix in which one of the two strides is 1.
template <class T>
struct MatrixOf {
  const T* data;
  Index row_stride;
  Index column_stride;

  [[nodiscard]] MatrixOf transposed() const { return {data, column_stride, row_stride}; }
  [[nodiscard]] MatrixOf from(Index row, Index column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

using Matrix = MatrixOf<float>;

/// Row-major c [m, n] = a [m, k] b [k, n], plus c itself or a bias [n], and then through a ReLU.
template <class T>
struct MatMulOf {
  Index m;
  Index n;
  Index k;
  MatrixOf<T> a;
  MatrixOf<T> b;
  float* c;
  bool accumulate = false;
  const float* bias = nullptr;
  bool relu = false;
  /// Allows a zero in `a` to cancel even an infinity or NaN in `b`.
  bool may_skip_zeros = false;
};

using MatMul = MatMulOf<float>;
using MatMulBf16 = MatMulOf<BFloat16>;

/// x is [batch, vectors, width].
struct PairsShape {
  Index batch;
  Index vectors;
  Index width;

  /// Pairs go (1, 0), (2, 0), (2, 1), (3, 0) and so on. This many come before (vector, 0).
  static constexpr Index pairs_before(Index vector) { return vector * (vector - 1) / 2; }
  [[nodiscard]] constexpr Index pairs() const { return pairs_before(vectors); }
};

/// y [batch, pairs] gets the dot product of each pair of a sample's vectors.
struct PairwiseDots {
  PairsShape shape;
  const float* x;
  float* y;
};

struct PairwiseDotsBackward {
  PairsShape shape;
  const float* x;
  const float* dy;
  float* dx;
};

// Sliding windows. Images are [batch, height, width, channels], and filters [out, in, height, width].

/// How a window slides along the height or the width.
struct Slide {
  Index input;
  Index window;
  Index stride;
  Index padding;

  [[nodiscard]] Index output() const { return (input + 2 * padding - window) / stride + 1; }
};

struct ConvShape {
  Index batch;
  Index inputs;
  Index outputs;
  Slide rows;
  Slide columns;
};

/// What follows a convolution in the same kernel. The pooling is a 2 x 2 maximum.
enum class ConvTail : std::uint8_t { none, relu, relu_pool };

struct Conv {
  ConvShape shape;
  ConvTail tail;
  const float* x;
  const float* weight;
  const float* bias;
  float* y;
  /// With `relu_pool`, a byte for each element of y, for the backward kernel.
  std::uint8_t* winners;
};

/// Outputs that are null are not computed.
struct ConvBackward {
  ConvShape shape;
  const float* x;
  const float* weight;
  /// The gradient of the pooled result if there are `winners`, and else of the bare convolution.
  const float* dy;
  const std::uint8_t* winners;
  float* dx;
  float* dweight;
  float* dbias;
};

/// These two round the weight themselves, since they have to rearrange it anyway.
struct ConvBf16 {
  ConvShape shape;
  bool relu;
  const BFloat16* x;
  const float* weight;
  const float* bias;
  float* y;
};

struct ConvBf16Backward {
  ConvShape shape;
  const BFloat16* x;
  const float* weight;
  const BFloat16* dy;
  float* dx;
  float* dweight;
};

struct PoolShape {
  Index batch;
  Index channels;
  Slide rows;
  Slide columns;
};

/// A maximum if there are `winners`, which get each one's pixel number, and else an average.
struct Pool {
  PoolShape shape;
  const float* x;
  float* y;
  std::int32_t* winners;
};

struct PoolBackward {
  PoolShape shape;
  const float* dy;
  const std::int32_t* winners;
  float* dx;
};

// Optimizers.

struct SgdUpdate {
  Index count;
  float* weights;
  const float* gradients;
  /// Null without momentum.
  float* velocity;
  float gradient_scale;
  float lr;
  float momentum;
  float weight_decay;
  bool nesterov;
};

/// weights = weights * shrink - step_size * mean / (sqrt(square_mean) + eps), after the means have moved.
struct AdamWUpdate {
  Index count;
  float* weights;
  const float* gradients;
  float* mean;
  float* square_mean;
  float gradient_scale;
  /// One less the betas.
  float mean_rate;
  float square_mean_rate;
  float shrink;
  float step_size;
  float eps;
};

// Gradients for slow links. Arrays hold whole groups; see codec.hpp.

/// Codes the sum of x, the residual and the addends, which is made in that order.
struct Encode {
  /// Arrays of coded groups, `stride` groups apart, of which number `skipped` is left out.
  struct Addends {
    const void* first = nullptr;
    Index count = 0;
    Index stride = 0;
    Index skipped = -1;
  };

  /// For int8 alone. The sum takes `before` times `scale`, and `after` gets what the codes leave out of the
  /// sum, times `inverse_scale`.
  struct Residual {
    const float* before = nullptr;
    float* after = nullptr;
    float scale = 1;
    float inverse_scale = 1;
  };

  Codec codec;
  Index groups;
  const float* x;
  Residual residual;
  Addends addends;
  void* coded;
};

struct Decode {
  Codec codec;
  Index groups;
  const void* coded;
  float* y;
};

using Kernel = std::variant<Fill, Copy, Cast, RoundToBf16, Gather, GatherBackward, Lookup, LookupBackward,
                            Unary, UnaryBackward, Binary, Compare, Dropout, Check, Sum, SumsOfSquares, ArgMax,
                            Softmax, CrossEntropy, CrossEntropyBackward, LayerNorm, LayerNormBackward,
                            BatchMoments, BatchStatistics, BatchNorm, BatchGradientSums, BatchNormBackward,
                            CausalAttention, CausalAttentionBackward, MatMul, MatMulBf16, PairwiseDots,
                            PairwiseDotsBackward, Conv, ConvBackward, ConvBf16, ConvBf16Backward, Pool,
                            PoolBackward, SgdUpdate, AdamWUpdate, Encode, Decode>;

}  // namespace gradwire::kernels
