// The weights exist one tile at a time, in registers, and backward makes them again (Dao, "FlashAttention-2",
// 2023). It does so twice, for the queries and for the keys and values, so that no two blocks add to the same
// gradient. A head that is wider than a tile takes a block for each slice of its results.

#include <cfloat>
#include <cmath>
#include <type_traits>

#include "kernels/cuda/attention_products.cuh"
#include "kernels/dropout.hpp"

namespace gradwire::kernels::cuda::attention {
namespace {

constexpr float log2_e = 1.44269504F;

/// The parts of qkv.
enum Part : int { queries, keys, values };

/// What one block works on.
struct Job {
  /// Among those of all samples.
  Index head;
  Index tile;
  /// The first column that it writes.
  Index slice;
};

/// What backward knows of a query's weights.
struct alignas(8) Summary {
  float log_sum;
  /// The weighted mean of the weights' gradients, which is the dot product of y and dy.
  float mean;
};

/// The base of the three kernels.
struct Problem {
  static constexpr int threads = block_threads;

  Problem(const AttentionShape& extents, const AttentionDropout& drops)
      : shape(extents),
        dropout(drops),
        tiles(divide_up(shape.length, side)),
        heads(shape.heads),
        jobs(shape.batch * shape.heads, divide_up(shape.head_width, side)),
        scale(1 / std::sqrt(static_cast<float>(shape.head_width))),
        kept_scale(scale_of_kept(dropout.probability)) {}

  [[nodiscard]] unsigned blocks() const {
    return static_cast<unsigned>(tiles * jobs.height.value() * jobs.width.value());
  }

  /// Blocks start in order, and those with the most work should be first.
  __device__ Job job(bool last_tile_first) const {
    const auto [tile, head, slice] = jobs[blockIdx.x];
    return {head, last_tile_first ? tiles - 1 - tile : tile, slice * side};
  }

  template <class T>
  __device__ Rows<T> in_qkv(T* qkv, Index head, Part part) const {
    return rows_of(qkv + part * shape.heads * shape.head_width, head, 3);
  }

  template <class T>
  __device__ Rows<T> in_y(T* y, Index head) const {
    return rows_of(y, head, 1);
  }

  /// A head's summaries fill whole tiles.
  __device__ Index first_summary(Index head, Index tile) const { return (head * tiles + tile) * side; }

  AttentionShape shape;
  AttentionDropout dropout;
  Index tiles;
  Divisor heads;
  Pixels jobs;
  float scale;
  float kept_scale;

 private:
  template <class T>
  __device__ Rows<T> rows_of(T* array, Index head, Index parts) const {
    const auto [sample, own] = heads.divide(head);
    const Index stride = parts * shape.heads * shape.head_width;
    return {array + sample * shape.length * stride + own * shape.head_width, stride, shape.length,
            shape.head_width};
  }
};

/// Where some queries meet some keys. The rows of its tiles are the queries, or if `turned` the keys.
template <class Products, bool turned = false>
class Meeting {
 public:
  using Tile = typename Products::Tile;
  static_assert(Tile::rows * Tile::columns <= 32);

  __device__ __forceinline__ Meeting(const Problem& problem, Index head, Index query_tile, Index key_tile)
      : problem_(problem), is_diagonal_(query_tile == key_tile) {
    if (problem.dropout.probability == 0) return;
    const Index length = problem.shape.length;
    const Index first_query = head * length + query_tile * side + query(0, 0);
    const std::uint64_t first =
        problem.dropout.first_counter + (first_query * length + key_tile * side + key(0, 0));
    Tile::each([&](int i, int j) {
      // The distances are constants, which spares most of the multiplications by the counter.
      const Index distance = (query(i, j) - query(0, 0)) * length + (key(i, j) - key(0, 0));
      if (is_dropped(problem.dropout.probability, problem.dropout.key, first + distance))
        dropped_ |= bit(i, j);
    });
  }

  /// Overwrites the elements whose key comes after their query.
  __device__ __forceinline__ void hide_future(Tile& tile, float value) const {
    if (!is_diagonal_) return;
    Tile::each([&](int i, int j) { tile.at[i][j] = key(i, j) > query(i, j) ? value : tile.at[i][j]; });
  }

  __device__ __forceinline__ void drop(Tile& tile) const {
    if (problem_.dropout.probability == 0) return;
    Tile::each(
        [&](int i, int j) { tile.at[i][j] *= (dropped_ & bit(i, j)) != 0 ? 0.0F : problem_.kept_scale; });
  }

  // For backward. `summary_of(i, j)` points to the summary of an element's query.

  template <class SummaryOf>
  __device__ __forceinline__ Tile weights_from(Tile dots, const SummaryOf& summary_of) const {
    Tile::each([&](int i, int j) {
      dots.at[i][j] = power_of_two((dots.at[i][j] * problem_.scale - summary_of(i, j)->log_sum) * log2_e);
    });
    hide_future(dots, 0);
    return dots;
  }

  /// From the gradients of the weights after dropout to those of the scaled dot products.
  template <class SummaryOf>
  __device__ __forceinline__ Tile gradients_from(Tile gradients, const Tile& weights,
                                                 const SummaryOf& summary_of) const {
    drop(gradients);
    Tile::each([&](int i, int j) {
      gradients.at[i][j] = weights.at[i][j] * (gradients.at[i][j] - summary_of(i, j)->mean);
    });
    hide_future(gradients, 0);
    return gradients;
  }

 private:
  static __device__ int query(int i, int j) { return turned ? Products::column(j) : Products::row(i); }
  static __device__ int key(int i, int j) { return turned ? Products::row(i) : Products::column(j); }
  static __device__ unsigned bit(int i, int j) { return 1U << (i * Tile::columns + j); }

  const Problem& problem_;
  bool is_diagonal_;
  unsigned dropped_ = 0;
};

template <class Products>
__device__ __forceinline__ void write(const typename Products::Tile& tile, float scale,
                                      const Rows<float>& all, const Job& job) {
  const Rows<float> rows = all.from(job.tile * side, job.slice);
  Products::Tile::each([&](int i, int j) {
    if (Products::row(i) < rows.count && Products::feature(j) < rows.width)
      *rows.from(Products::row(i), Products::feature(j)).data = tile.at[i][j] * scale;
  });
}

template <class Products>
struct Attend : Problem {
  using Tile = typename Products::Tile;
  static constexpr int resident_blocks = std::is_same_v<Products, TensorProducts> ? 3 : 2;

  __device__ void operator()() const {
    const Job own = job(true);
    typename Products::Passing passing(in_qkv(qkv, own.head, keys), in_qkv(qkv, own.head, values));
    const auto kept = Products::keep(in_qkv(qkv, own.head, queries).from(own.tile * side));
    Tile mixed{};
    // Of each row so far. The sum is this thread's part, relative to the largest.
    float largest[Tile::rows];
    float sum[Tile::rows] = {};
    for (float& each : largest) each = -FLT_MAX;

    for (Index tile = 0; tile <= own.tile; ++tile) {
      passing.next(tile < own.tile);
      const Meeting<Products> meeting(*this, own.head, own.tile, tile);
      Tile weights = passing.dots(kept, 0);
      meeting.hide_future(weights, -INFINITY);
#pragma unroll
      for (int i = 0; i < Tile::rows; ++i) add_to_softmax(weights.at[i], largest[i], sum[i], mixed.at[i]);
      meeting.drop(weights);
      passing.mix(mixed, weights, 1, own.slice);
    }

#pragma unroll
    for (int i = 0; i < Tile::rows; ++i) {
      const float total = sum_across<Products::sharers>(sum[i]);
      const float inverse = 1 / total;
      for (float& value : mixed.at[i]) value *= inverse;
      const Index query = own.tile * side + Products::row(i);
      if (query < shape.length && own.slice == 0 && Products::member() == 0)
        log_sums[own.head * shape.length + query] = largest[i] * scale + std::log(total);
    }
    write<Products>(mixed, 1, in_y(y, own.head), own);
  }

  /// Turns a row's dot products into powers, and scales down what came before if one is the largest yet.
  __device__ __forceinline__ void add_to_softmax(float (&row)[Tile::columns], float& largest, float& sum,
                                                 float (&mixed)[Tile::columns]) const {
    const float before = largest;
    for (const float value : row) largest = std::fmax(largest, value);
    largest = largest_across<Products::sharers>(largest);
    const float shrink = power_of_two((before - largest) * (scale * log2_e));
    sum *= shrink;
    for (float& value : mixed) value *= shrink;
    for (float& value : row) {
      value = power_of_two((value - largest) * (scale * log2_e));
      sum += value;
    }
  }

  const typename Products::Element* qkv;
  float* y;
  float* log_sums;
};

template <class Element>
struct Backward : Problem {
  static constexpr int resident_blocks = 2;

  const Element* qkv;
  const Element* dy;
  const float* y;
  const float* log_sums;
  Summary* summaries;
  float* dqkv;
};

/// It also writes the summaries.
template <class Products>
struct FindQueryGradients : Backward<typename Products::Element> {
  using Tile = typename Products::Tile;

  __device__ void operator()() const {
    const auto& p = *this;
    const Job own = p.job(true);
    typename Products::Passing passing(p.in_qkv(p.qkv, own.head, keys), p.in_qkv(p.qkv, own.head, values));
    const auto kept_queries = Products::keep(p.in_qkv(p.qkv, own.head, queries).from(own.tile * side));
    const auto kept_dy = Products::keep(p.in_y(p.dy, own.head).from(own.tile * side));
    Summary summaries[Tile::rows];
#pragma unroll
    for (int i = 0; i < Tile::rows; ++i) summaries[i] = summarise(own, Products::row(i));

    Tile dqueries{};
    for (Index tile = 0; tile <= own.tile; ++tile) {
      passing.next(tile < own.tile);
      const Meeting<Products> meeting(p, own.head, own.tile, tile);
      const auto summary_of = [&](int i, int /*j*/) { return summaries + i; };
      const Tile weights = meeting.weights_from(passing.dots(kept_queries, 0), summary_of);
      const Tile gradients = meeting.gradients_from(passing.dots(kept_dy, 1), weights, summary_of);
      passing.mix(dqueries, gradients, 0, own.slice);
    }
    write<Products>(dqueries, p.scale, p.in_qkv(p.dqkv, own.head, queries), own);
  }

  /// Beyond the last query it is such that all weights are zero.
  __device__ Summary summarise(const Job& own, int row) const {
    const auto& p = *this;
    const Index query = own.tile * side + row;
    Summary summary{INFINITY, 0};
    if (query < p.shape.length) {
      summary.log_sum = p.log_sums[own.head * p.shape.length + query];
      const float* const y = p.in_y(p.y, own.head).from(query).data;
      const auto* const dy = p.in_y(p.dy, own.head).from(query).data;
#pragma unroll 8
      for (Index k = Products::member(); k < p.shape.head_width; k += Products::sharers)
        summary.mean += y[k] * static_cast<float>(dy[k]);
    }
    summary.mean = sum_across<Products::sharers>(summary.mean);
    if (own.slice == 0 && Products::member() == 0)
      p.summaries[p.first_summary(own.head, own.tile) + row] = summary;
    return summary;
  }
};

template <class Products>
struct FindKeyAndValueGradients : Backward<typename Products::Element> {
  using Tile = typename Products::Tile;

  __device__ void operator()() const {
    const auto& p = *this;
    const Job own = p.job(false);
    const Index first = own.tile * side;
    typename Products::Passing passing(p.in_qkv(p.qkv, own.head, queries).from(first),
                                       p.in_y(p.dy, own.head).from(first));
    const auto kept_keys = Products::keep(p.in_qkv(p.qkv, own.head, keys).from(first));
    const auto kept_values = Products::keep(p.in_qkv(p.qkv, own.head, values).from(first));

    Tile dkeys{};
    Tile dvalues{};
    for (Index tile = own.tile; tile < p.tiles; ++tile) {
      passing.next(tile + 1 < p.tiles);
      const Meeting<Products, true> meeting(p, own.head, tile, own.tile);
      const Summary* const summaries = p.summaries + p.first_summary(own.head, tile);
      const auto summary_of = [&](int /*i*/, int j) { return summaries + Products::column(j); };
      Tile weights = meeting.weights_from(passing.dots(kept_keys, 0), summary_of);
      const Tile gradients = meeting.gradients_from(passing.dots(kept_values, 1), weights, summary_of);
      meeting.drop(weights);
      passing.mix(dvalues, weights, 1, own.slice);
      passing.mix(dkeys, gradients, 0, own.slice);
    }
    write<Products>(dkeys, p.scale, p.in_qkv(p.dqkv, own.head, keys), own);
    write<Products>(dvalues, 1, p.in_qkv(p.dqkv, own.head, values), own);
  }
};

template <class Kernel>
bool suits_tensor_cores(const Kernel& kernel, const Site& site) {
  return kernel.may_round && TensorProducts::takes(kernel.shape.head_width) &&
         has_matrix_instructions(site.gpu.info().capability);
}

/// A copy of y, or with three parts of qkv.
std::shared_ptr<BFloat16> rounded(const float* array, Index parts, const AttentionShape& shape,
                                  const Site& site) {
  const Index count = shape.batch * shape.length * parts * shape.heads * shape.head_width;
  std::shared_ptr<BFloat16> copy = site.scratch<BFloat16>(count);
  run(RoundToBf16{count, array, copy.get()}, site);
  return copy;
}

template <class Products, class Element>
void forward(const CausalAttention& kernel, const Element* qkv, const Site& site) {
  const Problem problem(kernel.shape, kernel.dropout);
  launch(Attend<Products>{problem, qkv, kernel.y, kernel.log_sums}, problem.blocks(), site.stream);
}

template <class Products, class Element>
void backward(const CausalAttentionBackward& kernel, const Element* qkv, const Element* dy,
              const Site& site) {
  const Problem problem(kernel.shape, kernel.dropout);
  const auto summaries =
      site.scratch<Summary>(kernel.shape.batch * kernel.shape.heads * problem.tiles * side);
  const Backward<Element> arguments{problem,         qkv,        dy, kernel.y, kernel.log_sums,
                                    summaries.get(), kernel.dqkv};
  launch(FindQueryGradients<Products>{arguments}, problem.blocks(), site.stream);
  launch(FindKeyAndValueGradients<Products>{arguments}, problem.blocks(), site.stream);
}

}  // namespace
}  // namespace gradwire::kernels::cuda::attention

namespace gradwire::kernels::cuda {

void run(const CausalAttention& kernel, const Site& site) {
  using namespace attention;
  if (!suits_tensor_cores(kernel, site)) return forward<PlainProducts>(kernel, kernel.qkv, site);
  forward<TensorProducts>(kernel, rounded(kernel.qkv, 3, kernel.shape, site).get(), site);
}

void run(const CausalAttentionBackward& kernel, const Site& site) {
  using namespace attention;
  if (!suits_tensor_cores(kernel, site)) return backward<PlainProducts>(kernel, kernel.qkv, kernel.dy, site);
  const std::shared_ptr<BFloat16> qkv = rounded(kernel.qkv, 3, kernel.shape, site);
  const std::shared_ptr<BFloat16> dy = rounded(kernel.dy, 1, kernel.shape, site);
  backward<TensorProducts>(kernel, qkv.get(), dy.get(), site);
}

}  // namespace gradwire::kernels::cuda
