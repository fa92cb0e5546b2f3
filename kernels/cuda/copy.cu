#include "base/dtype.hpp"
#include "kernels/cuda/strided.cuh"

namespace gradwire::kernels::cuda {
namespace {

/// Elements that are only moved need no more than a type of their size.
template <class Visitor>
void visit_size(std::size_t element_size, const Visitor& visitor) {
  if (element_size == 1) return visitor(std::uint8_t{});
  if (element_size == 4) return visitor(std::uint32_t{});
  return visitor(std::uint64_t{});
}

template <class T>
struct FillElements {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    store(to + i, splat<n>(value));
  }

  T value;
  T* to;
};

template <class T>
struct CopyElements {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const Walk::Offsets at = walk[i];
    store(to + at[0], walk.read<n>(1, from, at));
  }

  Walk walk;
  const T* from;
  T* to;
};

void copy_along(const Walk& walk, std::size_t element_size, const void* from, void* to, const Site& site) {
  visit_size(element_size, [&]<class T>(T /*type*/) {
    const CopyElements<T> body{walk, static_cast<const T*>(from), static_cast<T*>(to)};
    for_each(walk.range(body.to, body.from), body, site);
  });
}

template <class From>
struct CastElements {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const Pack<From, n> values = load<n>(from + i);
    with_type(dtype, [&](auto type) {
      using To = decltype(type);
      Pack<To, n> converted;
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number
      for (int j = 0; j < n; ++j) converted[j] = static_cast<To>(values[j]);
      store(static_cast<To*>(to) + i, converted);
    });
  }

  const From* from;
  void* to;
  DType dtype;
};

/// An index out of range picks zero.
template <class T>
struct PickElements {
  __device__ void operator()(Index pick) const {
    const auto [row, column] = inner.divide(pick);
    const Index place = index[pick];
    const bool is_inside = place >= 0 && place < extent;
    to[pick] = is_inside ? from[(picks.divide(row).quotient * extent + place) * inner.value() + column] : T{};
  }

  Index extent;
  Divisor picks;
  Divisor inner;
  const T* from;
  const Index* index;
  T* to;
};

/// One thread adds all the picks that can meet, so their order is fixed.
struct ReturnPicks {
  __device__ void operator()(Index line) const {
    const auto [outer, column] = inner.divide(line);
    const Index extent = gather.source.extent;
    for (Index row = outer * gather.picks; row < (outer + 1) * gather.picks; ++row) {
      const Index pick = row * inner.value() + column;
      const Index place = gather.index[pick];
      if (place >= 0 && place < extent)
        gather.dx[(outer * extent + place) * inner.value() + column] += gather.dy[pick];
    }
  }

  GatherBackward gather;
  Divisor inner;
};

}  // namespace

void run(const Fill& fill, const Site& site) {
  visit_size(fill.element_size, [&]<class T>(T /*type*/) {
    const FillElements<T> body{static_cast<T>(fill.bits), static_cast<T*>(fill.to)};
    for_each(range_of(fill.count, body.to), body, site);
  });
}

void run(const Copy& copy, const Site& site) {
  const Walk walk(extents_of(copy.shape), {copy.to.strides, copy.from.strides});
  copy_along(walk, copy.element_size, copy.from.data, copy.to.data, site);
}

void run(const Transpose& transpose, const Site& site) {
  const auto [count, rows, columns, from, to] = transpose;
  const Walk walk(std::array{count, rows, columns},
                  {Strides{rows * columns, 1, rows}, Strides{rows * columns, columns, 1}});
  copy_along(walk, sizeof(float), from, to, site);
}

void run(const Cast& cast, const Site& site) {
  visit_dtype(cast.from_dtype, [&]<class From>() {
    const CastElements<From> body{static_cast<const From*>(cast.from), cast.to, cast.to_dtype};
    for_each(Range::packed_if(are_aligned(body.from) && alignment_of(cast.to, 16) == 16, cast.count), body,
             site);
  });
}

void run(const Gather& gather, const Site& site) {
  const AroundAxis& source = gather.source;
  visit_size(gather.element_size, [&]<class T>(T /*type*/) {
    const PickElements<T> body{source.extent,         Divisor(gather.picks),
                               Divisor(source.inner), static_cast<const T*>(gather.from),
                               gather.index,          static_cast<T*>(gather.to)};
    for_each_single(source.outer * gather.picks * source.inner, body, site);
  });
}

void run(const GatherBackward& gather, const Site& site) {
  const AroundAxis& source = gather.source;
  site.clear(gather.dx, source.outer * source.extent * source.inner);
  for_each_single(source.outer * source.inner, ReturnPicks{gather, Divisor(source.inner)}, site);
}

}  // namespace gradwire::kernels::cuda
