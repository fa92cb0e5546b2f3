// The gradient needs no atomics: the uses of the table are sorted by row, so that each row has one owner.
// Threads take equal spans of that list, however often a row repeats. An index out of range reads zeros and
// gets no gradient.

#include <utility>

#include "kernels/cuda/each.cuh"

namespace gradwire::kernels::cuda {
namespace {

__device__ bool is_inside(Index row, const LookupShape& shape) { return row >= 0 && row < shape.rows; }

/// The first number from `begin` to `end` for which `holds` is false. It must be true for all before that.
template <class Predicate>
__device__ Index partition_point(Index begin, Index end, const Predicate& holds) {
  while (begin < end) {
    const Index middle = begin + (end - begin) / 2;
    if (holds(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

template <int n>
__device__ Pack<float, n> plus(Pack<float, n> sum, const float* addends) {
  const Pack<float, n> values = load<n>(addends);
  for (int j = 0; j < n; ++j) sum[j] += values[j];
  return sum;
}

struct ReadRows {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const auto [position, column] = width.divide(i);
    const Index row = lookup.index[position];
    store(lookup.y + i, is_inside(row, lookup.shape) ? load<n>(lookup.table + row * width.value() + column)
                                                     : splat<n>(0.0F));
  }

  Lookup lookup;
  Divisor width;
};

struct alignas(16) Use {
  Index row;
  Index position;
};

/// One pass of a stable merge sort. Each use finds its own place, by a search in each other run of its group.
struct MergeUses {
  static constexpr Index ways = 8;

  __device__ Use at(Index i) const { return run == 1 ? Use{index[i], i} : from[i]; }

  __device__ void operator()(Index i) const {
    const Use own = at(i);
    const Index first = i & -(ways * run);
    Index place = first;
    for (Index begin = first; begin < min(first + ways * run, count); begin += run) {
      const Index end = min(begin + run, count);
      const auto is_before = [&](Index j) { return j < i ? at(j).row <= own.row : at(j).row < own.row; };
      place += (begin <= i && i < end ? i : partition_point(begin, end, is_before)) - begin;
    }
    to[place] = own;
  }

  Index count;
  /// The length of the runs that are sorted already.
  Index run;
  const Index* index;
  const Use* from;
  Use* to;
};

std::shared_ptr<Use> sorted_uses(const Index* index, Index count, const Site& site) {
  std::shared_ptr<Use> sorted = site.scratch<Use>(count);
  std::shared_ptr<Use> spare = site.scratch<Use>(count);
  for (Index run = 1; run == 1 || run < count; run *= MergeUses::ways) {
    std::swap(sorted, spare);
    for_each_single(count, MergeUses{count, run, index, spare.get(), sorted.get()}, site);
  }
  return sorted;
}

struct Spans {
  static constexpr Index length = 16;

  /// Whether a span's first row had uses in the span before.
  __device__ bool continues(Index span) const {
    return span > 0 && uses[span * length].row == uses[span * length - 1].row;
  }

  template <int n>
  __device__ void add_to_table(Index row, Index column, Pack<float, n> sum) const {
    if (!is_inside(row, lookup.shape)) return;
    float* const to = lookup.dtable + row * width.value() + column;
    store(to, plus(sum, to));
  }

  LookupBackward lookup;
  Divisor width;
  Index count;
  const Use* uses;
  /// [count, width]: what each span has for a row that it continues.
  float* carried;
};

/// Adds a span's sum for each row that begins in it.
struct AddUpSpans : Spans {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const auto [span, column] = width.divide(i);
    const Index end = min((span + 1) * length, lookup.shape.count);
    bool carries = continues(span);
    Pack<float, n> sum = splat<n>(0.0F);
    for (Index next = span * length; next < end;) {
      const Use use = uses[next++];
      sum = plus(sum, lookup.dy + use.position * width.value() + column);
      if (next < end && uses[next].row == use.row) continue;
      if (carries) {
        store(carried + i, sum);
      } else {
        add_to_table(use.row, column, sum);
      }
      carries = false;
      sum = splat<n>(0.0F);
    }
  }
};

/// The first span that continues a row adds what all such spans have carried.
struct AddUpCarried : Spans {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const auto [span, column] = width.divide(i);
    const Index row = uses[span * length].row;
    if (!continues(span) || (continues(span - 1) && uses[(span - 1) * length].row == row)) return;
    const Index end =
        partition_point(span + 1, count, [&](Index later) { return uses[later * length].row == row; });
    Pack<float, n> sum = splat<n>(0.0F);
#pragma unroll 8
    for (Index part = span; part < end; ++part) sum = plus(sum, carried + part * width.value() + column);
    add_to_table(row, column, sum);
  }
};

}  // namespace

void run(const Lookup& lookup, const Site& site) {
  const auto [count, rows, width] = lookup.shape;
  for_each(Range::packed_if(width % 4 == 0 && are_aligned(lookup.table, lookup.y), count * width),
           ReadRows{lookup, Divisor(width)}, site);
}

void run(const LookupBackward& lookup, const Site& site) {
  const auto [count, rows, width] = lookup.shape;
  const Index span_count = divide_up(count, Spans::length);
  const std::shared_ptr<Use> uses = sorted_uses(lookup.index, count, site);
  const std::shared_ptr<float> carried = site.scratch<float>(span_count * width);
  const Spans spans{lookup, Divisor(width), span_count, uses.get(), carried.get()};
  const Range range =
      Range::packed_if(width % 4 == 0 && are_aligned(lookup.dy, lookup.dtable), span_count * width);
  for_each(range, AddUpSpans{spans}, site);
  for_each(range, AddUpCarried{spans}, site);
}

}  // namespace gradwire::kernels::cuda
