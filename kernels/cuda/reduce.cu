#include <array>
#include <cmath>

#include "kernels/cuda/reduce.cuh"

namespace gradwire::kernels::cuda {
namespace {

/// Calls `visit(position, value)` for a thread's share of a line.
template <class Visit>
__device__ void read_line(const float* x, const AroundAxis& shape, Line line, Share share,
                          const Visit& visit) {
  x += line.outer * shape.extent * shape.inner + line.inner;
  if (shape.inner == 1) {
    share_out(range_of(shape.extent, x), share.rank, share.size, [&]<int n>(Index i, Width<n> /*width*/) {
      const Pack<float, n> values = load<n>(x + i);
      for (int j = 0; j < n; ++j) visit(i + j, values[j]);
    });
  } else {
#pragma unroll 8
    for (Index i = share.rank; i < shape.extent; i += share.size) visit(i, x[i * shape.inner]);
  }
}

/// In float64, which keeps up with memory, so that error does not grow with the length.
struct AddUp {
  using State = double;

  static __device__ void merge(State& state, const State& other) { state += other; }

  __device__ void take(State& state, Line line, Share share) const {
    read_line(sum.x, sum.shape, line, share, [&](Index /*position*/, float value) { state += value; });
  }

  __device__ void finish(const State& state, Line line) const {
    sum.y[line.outer * sum.shape.inner + line.inner] = static_cast<float>(state / sum.divisor);
  }

  Sum sum;
};

/// The first NaN, or else the first of the largest.
struct FindLargest {
  struct State {
    /// Counts from 1, and is 0 if there is none.
    Index place;
    float value;
  };

  static __device__ void merge(State& best, const State& other) {
    const bool is_larger = other.value > best.value || (std::isnan(other.value) && !std::isnan(best.value));
    const bool ties = other.value == best.value || (std::isnan(other.value) && std::isnan(best.value));
    if (other.place != 0 && (best.place == 0 || is_larger || (ties && other.place < best.place)))
      best = other;
  }

  __device__ void take(State& best, Line line, Share share) const {
    read_line(search.x, search.shape, line, share, [&](Index position, float value) {
      merge(best, {position + 1, value});
    });
  }

  __device__ void finish(const State& best, Line line) const {
    search.y[line.outer * search.shape.inner + line.inner] = best.place - 1;
  }

  ArgMax search;
};

/// Each segment has its own run of blocks, of which the last to finish adds up the others' sums.
struct AddUpSquares {
  static constexpr int threads = 256;
  /// As many as fit in a kernel's arguments.
  static constexpr std::size_t most_segments = 128;
  static_assert(most_segments <= Tickets::count);

  static unsigned blocks_for(Segment segment) {
    return static_cast<unsigned>(std::clamp<Index>(divide_up(segment.count, 16 * Index{threads}), 1, 1024));
  }

  __device__ void operator()() const {
    unsigned mine = 0;
    while (blockIdx.x >= first_block[mine + 1]) ++mine;
    const auto first = static_cast<unsigned>(first_block[mine]);
    const auto blocks = static_cast<unsigned>(first_block[mine + 1] - first);

    double sum = 0;
    read_line(x + segments[mine].offset, {1, segments[mine].count, 1}, {},
              {(blockIdx.x - first) * threads + threadIdx.x, blocks * threads},
              [&](Index /*position*/, double value) { sum += value * value; });
    merge_across<AddUp, threads>(sum, threadIdx.x, threads, 1);
    if (blocks > 1) {
      if (threadIdx.x == 0) parts[blockIdx.x] = sum;
      if (!is_last_block(tickets + mine, blocks)) return;
      sum = 0;
      for (unsigned part = threadIdx.x; part < blocks; part += threads) sum += parts[first + part];
      merge_across<AddUp, threads>(sum, threadIdx.x, threads, 1);
    }
    if (threadIdx.x == 0) results[mine] = sum;
  }

  const float* x;
  double* results;
  unsigned* tickets;
  double* parts = nullptr;
  std::array<Segment, most_segments> segments{};
  std::array<Index, most_segments + 1> first_block{};
};

}  // namespace

void run(const Sum& sum, const Site& site) { reduce(sum.shape, AddUp{sum}, site); }

void run(const ArgMax& search, const Site& site) { reduce(search.shape, FindLargest{search}, site); }

void run(const SumsOfSquares& sums, const Site& site) {
  const auto tickets = site.tickets.of(site.gpu, site.stream);
  for (std::size_t done = 0; done < sums.segments.size(); done += AddUpSquares::most_segments) {
    const std::size_t count = std::min(sums.segments.size() - done, AddUpSquares::most_segments);
    AddUpSquares kernel{sums.x, sums.results + done, tickets.get()};
    for (std::size_t i = 0; i < count; ++i) {
      kernel.segments[i] = sums.segments[done + i];
      kernel.first_block[i + 1] = kernel.first_block[i] + AddUpSquares::blocks_for(kernel.segments[i]);
    }
    const auto parts = site.scratch<double>(kernel.first_block[count]);
    kernel.parts = parts.get();
    launch(kernel, static_cast<unsigned>(kernel.first_block[count]), site.stream);
  }
}

}  // namespace gradwire::kernels::cuda
