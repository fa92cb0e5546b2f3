// One head of one sample at a time, and of that a band of queries at a time. A band's weights reach only to
// the diagonal, and never leave the cache. Backward makes them again.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include <cmath>

#include "kernels/cpu/math-inl.hpp"
#include "kernels/cpu/matmul_block-inl.hpp"
#include "kernels/cpu/memory.hpp"
#include "kernels/dropout.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr Index band_rows = 32;

constexpr Index whole_vectors(Index floats) { return divide_up(floats, lanes) * lanes; }

/// A matrix of our own, whose rows are whole vectors. An odd number of cache lines from one to the next keeps
/// them out of each other's cache sets.
class Panel {
 public:
  Panel(Index rows, Index columns)
      : rows_(rows), stride_((divide_up(columns, line_floats) | 1) * line_floats), memory_(rows * stride_) {
    clear();
  }

  [[nodiscard]] HWY_INLINE float* row(Index number) const { return memory_.data() + number * stride_; }
  [[nodiscard]] Index stride() const { return stride_; }
  [[nodiscard]] Matrix matrix() const { return {row(0), stride_, 1}; }

  void clear() const { std::fill_n(row(0), rows_ * stride_, 0.0F); }

  void read(const Matrix from, Index rows, Index columns) const {
    if (from.column_stride == 1) return copy_rows(from.data, from.row_stride, row(0), stride_, rows, columns);
    for (Index first = 0; first < columns; first += line_floats) {
      const Index count = std::min(line_floats, columns - first);
      for (Index i = 0; i < rows; ++i) {
        float* const to = row(i) + first;
        for (Index j = 0; j < count; ++j) to[j] = *from.from(i, first + j).data;
      }
    }
  }

  void write(float* to, Index to_stride, Index rows, Index columns) const {
    copy_rows(row(0), stride_, to, to_stride, rows, columns);
  }

 private:
  static void copy_rows(const float* from, Index from_stride, float* to, Index to_stride, Index rows,
                        Index columns) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; j += lanes)
        store_some(load_some(from + i * from_stride + j, columns - j), to + i * to_stride + j, columns - j);
    }
  }

  Index rows_;
  Index stride_;
  Scratch memory_;
};

enum class Result : bool { overwrites, adds };

/// c [m, n] from a [m, k] and b [k, n].
void multiply(Index m, Index n, Index k, const Matrix& a, const Panel& b, const Panel& c,
              Result result = Result::overwrites) {
  multiply_block(
      {m, whole_vectors(n), k, a, b.row(0), b.stride(), c.row(0), c.stride(), result == Result::adds});
}

/// Where one head of one sample lies in the arrays.
struct Head {
  Head(const AttentionShape& shape, Index number)
      : width(shape.heads * shape.head_width),
        in_y(number / shape.heads * shape.length * width + number % shape.heads * shape.head_width),
        in_qkv(in_y + number / shape.heads * shape.length * 2 * width),
        first_row(number * shape.length) {}

  [[nodiscard]] Matrix queries(const float* qkv) const { return {qkv + in_qkv, 3 * width, 1}; }
  [[nodiscard]] Matrix keys(const float* qkv) const { return queries(qkv + width); }
  [[nodiscard]] Matrix values(const float* qkv) const { return queries(qkv + 2 * width); }
  [[nodiscard]] Matrix outputs(const float* y) const { return {y + in_y, width, 1}; }

  Index width;
  Index in_y;
  Index in_qkv;
  /// Among the rows of weights of all heads.
  Index first_row;
};

float scale_of(const AttentionShape& shape) { return 1 / std::sqrt(static_cast<float>(shape.head_width)); }

/// The lanes from `column` on that a query which sees `seen` keys attends to.
HWY_INLINE auto visible(Index column, Index seen) {
  return hn::FirstN(Floats{}, static_cast<std::size_t>(std::clamp<Index>(seen - column, 0, lanes)));
}

/// Writes what dropout multiplies the first `seen` weights of a row by, and returns `factors`. Null without
/// dropout.
const float* draw_factors(const AttentionDropout dropout, Index first_weight, Index seen, float* factors) {
  if (dropout.probability == 0) return nullptr;
  const float kept = scale_of_kept(dropout.probability);
  const std::uint64_t first = dropout.first_counter + static_cast<std::uint64_t>(first_weight);
#pragma omp simd
  for (Index i = 0; i < seen; ++i)
    factors[i] =
        is_dropped(dropout.probability, dropout.key, first + static_cast<std::uint64_t>(i)) ? 0.0F : kept;
  return factors;
}

/// Turns a row of `end` dot products into weights, and returns the logarithm of their denominator.
float softmax_row(float* row, Index seen, Index end, float scale, const float* factors) {
  Vector most = splat(-infinity);
  for (Index i = 0; i < seen; i += lanes)
    most = hn::Max(most, hn::IfThenElse(visible(i, seen), load(row + i), most));
  most = hn::MaxOfLanes(Floats{}, most);
  Vector sum = zero();
  for (Index i = 0; i < end; i += lanes) {
    const Vector power = hn::IfThenElseZero(visible(i, seen), exp((load(row + i) - most) * splat(scale)));
    sum += power;
    store(factors != nullptr ? power * load(factors + i) : power, row + i);
  }
  const float denominator = total(sum);
  for (Index i = 0; i < seen; i += lanes) store(load(row + i) * splat(1 / denominator), row + i);
  return hn::GetLane(most) * scale + std::log(denominator);
}

void attend(const CausalAttention& attention, Index first_head, Index end_head) {
  const Index length = attention.shape.length;
  const Index depth = attention.shape.head_width;
  const Panel keys_across(depth, length);
  const Panel values(length, depth);
  const Panel weights(band_rows, length);
  const Panel factors(1, length);
  const Panel mixed(band_rows, depth);
  for (Index number = first_head; number < end_head; ++number) {
    const Head head(attention.shape, number);
    keys_across.read(head.keys(attention.qkv).transposed(), depth, length);
    values.read(head.values(attention.qkv), length, depth);
    for (Index begin = 0; begin < length; begin += band_rows) {
      const Index end = std::min(length, begin + band_rows);
      multiply(end - begin, end, depth, head.queries(attention.qkv).from(begin, 0), keys_across, weights);
      for (Index query = begin; query < end; ++query) {
        const Index row = head.first_row + query;
        const float* const drawn = draw_factors(attention.dropout, row * length, query + 1, factors.row(0));
        attention.log_sums[row] =
            softmax_row(weights.row(query - begin), query + 1, end, scale_of(attention.shape), drawn);
      }
      multiply(end - begin, depth, end, weights.matrix(), values, mixed);
      mixed.write(attention.y + head.in_y + begin * head.width, head.width, end - begin, depth);
    }
  }
}

float dot(const float* a, const float* b, Index count) {
  Vector sum = zero();
  for (Index i = 0; i < count; i += lanes)
    sum = hn::MulAdd(load_some(a + i, count - i), load_some(b + i, count - i), sum);
  return total(sum);
}

/// One query's part of the backward pass.
struct RowGradient {
  Index seen;
  Index end;
  float scale;
  float log_sum;
  /// The weighted mean of the weights' gradients, which is the dot product of y and dy.
  float mean;
  const float* factors;

  /// From dot products to weights, and from the weights' gradients to the dot products'.
  void apply(float* weights, float* gradients) const {
    const RowGradient row = *this;
    for (Index i = 0; i < row.end; i += lanes) {
      const Vector weight = exp(hn::MulSub(load(weights + i), splat(row.scale), splat(row.log_sum)));
      const Vector factor = row.factors != nullptr ? load(row.factors + i) : splat(1);
      const Vector gradient =
          weight * hn::MulSub(load(gradients + i), factor, splat(row.mean)) * splat(row.scale);
      store(hn::IfThenElseZero(visible(i, row.seen), weight * factor), weights + i);
      store(hn::IfThenElseZero(visible(i, row.seen), gradient), gradients + i);
    }
  }
};

void attend_backward(const CausalAttentionBackward& attention, Index first_head, Index end_head) {
  const Index length = attention.shape.length;
  const Index depth = attention.shape.head_width;
  const Panel keys_across(depth, length);
  const Panel values_across(depth, length);
  const Panel keys(length, depth);
  const Panel dkeys(length, depth);
  const Panel dvalues(length, depth);
  const Panel queries(band_rows, depth);
  const Panel dqueries(band_rows, depth);
  const Panel dy(band_rows, depth);
  const Panel weights(band_rows, length);
  const Panel dweights(band_rows, length);
  const Panel factors(1, length);
  for (Index number = first_head; number < end_head; ++number) {
    const Head head(attention.shape, number);
    float* const dqkv = attention.dqkv + head.in_qkv;
    keys.read(head.keys(attention.qkv), length, depth);
    keys_across.read(keys.matrix().transposed(), depth, length);
    values_across.read(head.values(attention.qkv).transposed(), depth, length);
    dkeys.clear();
    dvalues.clear();
    for (Index begin = 0; begin < length; begin += band_rows) {
      const Index end = std::min(length, begin + band_rows);
      const Index rows = end - begin;
      queries.read(head.queries(attention.qkv).from(begin, 0), rows, depth);
      dy.read(head.outputs(attention.dy).from(begin, 0), rows, depth);
      multiply(rows, end, depth, queries.matrix(), keys_across, weights);
      multiply(rows, end, depth, dy.matrix(), values_across, dweights);
      for (Index query = begin; query < end; ++query) {
        const Index row = head.first_row + query;
        const float* const drawn = draw_factors(attention.dropout, row * length, query + 1, factors.row(0));
        const float mean = dot(dy.row(query - begin), head.outputs(attention.y).from(query, 0).data, depth);
        RowGradient{query + 1, end, scale_of(attention.shape), attention.log_sums[row], mean, drawn}.apply(
            weights.row(query - begin), dweights.row(query - begin));
      }
      multiply(end, depth, rows, weights.matrix().transposed(), dy, dvalues, Result::adds);
      multiply(end, depth, rows, dweights.matrix().transposed(), queries, dkeys, Result::adds);
      multiply(rows, depth, end, dweights.matrix(), keys, dqueries);
      dqueries.write(dqkv + begin * 3 * head.width, 3 * head.width, rows, depth);
    }
    dkeys.write(dqkv + head.width, 3 * head.width, length, depth);
    dvalues.write(dqkv + 2 * head.width, 3 * head.width, length, depth);
  }
}

Index cycles_a_head(const AttentionShape& shape) {
  return shape.length * shape.length * (shape.head_width / lanes + 1);
}

}  // namespace

void run_attention(const CausalAttention& attention) {
  parallel_for(attention.shape.batch * attention.shape.heads, cycles_a_head(attention.shape),
               [&](Index begin, Index end) { attend(attention, begin, end); });
}

void run_attention_backward(const CausalAttentionBackward& attention) {
  parallel_for(attention.shape.batch * attention.shape.heads, 2 * cycles_a_head(attention.shape),
               [&](Index begin, Index end) { attend_backward(attention, begin, end); });
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {
GRADWIRE_DISPATCH(CausalAttention, run_attention)
GRADWIRE_DISPATCH(CausalAttentionBackward, run_attention_backward)
}  // namespace gradwire::kernels::cpu
#endif
