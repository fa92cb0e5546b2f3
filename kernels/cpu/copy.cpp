#include <algorithm>
#include <cstring>

#include "base/dtype.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/rows.hpp"

namespace gradwire::kernels::cpu {
namespace {

/// An element that is only moved. It may stand for any type of its size.
template <std::size_t Size>
struct __attribute__((may_alias)) Opaque {
  std::array<std::byte, Size> bytes;
};

template <class Visitor>
void visit_size(std::size_t element_size, const Visitor& visitor) {
  if (element_size == 1) return visitor.template operator()<Opaque<1>>();
  if (element_size == 4) return visitor.template operator()<Opaque<4>>();
  return visitor.template operator()<Opaque<8>>();
}

template <class T>
void copy_row(const Copy& copy, const Row& row) {
  T* const to = static_cast<T*>(copy.to.data) + row.offset[0];
  const T* const from = static_cast<const T*>(copy.from.data) + row.offset[1];
  const Index length = row.length;
  const Index to_stride = row.stride[0];
  const Index from_stride = row.stride[1];
  if (to_stride == 1 && from_stride == 1) {
    std::memcpy(to, from, static_cast<std::size_t>(length) * sizeof(T));
  } else if (to_stride == 1 && from_stride == 0) {
    std::fill_n(to, length, T{*from});
  } else {
#pragma GCC unroll 4
    for (Index i = 0; i < length; ++i) to[i * to_stride] = from[i * from_stride];
  }
}

/// Calls `body(pick, source)` with the offsets of each picked element and of the place that it comes from.
template <class Body>
void for_each_pick(const AroundAxis& source, Index picks, const Index* index, const Body& body) {
  parallel_for(source.outer, 2 * picks * source.inner, [&](Index begin, Index end) {
    for (Index outer = begin; outer < end; ++outer) {
      for (Index row = outer * picks; row < (outer + 1) * picks; ++row) {
        for (Index inner = 0; inner < source.inner; ++inner) {
          const Index pick = row * source.inner + inner;
          body(pick, (outer * source.extent + index[pick]) * source.inner + inner);
        }
      }
    }
  });
}

}  // namespace

void run(const Fill& fill) {
  visit_size(fill.element_size, [&]<class T>() {
    T element{};
    std::memcpy(&element, &fill.bits, sizeof element);
    std::fill_n(static_cast<T*>(fill.to), fill.count, element);
  });
}

void run(const Copy& copy) {
  visit_size(copy.element_size, [&]<class T>() {
    for_each_row(copy.shape, {copy.to.strides, copy.from.strides},
                 [&](const Row& row) { copy_row<T>(copy, row); });
  });
}

void run(const Cast& cast) {
  parallel_for(cast.count, 1, [&](Index begin, Index end) {
    visit_dtype(cast.from_dtype, [&]<class From>() {
      visit_dtype(cast.to_dtype, [&]<class To>() {
        const auto* const from = static_cast<const From*>(cast.from);
        std::transform(from + begin, from + end, static_cast<To*>(cast.to) + begin,
                       [](From value) { return static_cast<To>(value); });
      });
    });
  });
}

void run(const Gather& gather) {
  visit_size(gather.element_size, [&]<class T>() {
    for_each_pick(gather.source, gather.picks, gather.index, [&](Index pick, Index source) {
      static_cast<T*>(gather.to)[pick] = static_cast<const T*>(gather.from)[source];
    });
  });
}

void run(const GatherBackward& gather) {
  std::fill_n(gather.dx, gather.source.outer * gather.source.extent * gather.source.inner, 0.0F);
  for_each_pick(gather.source, gather.picks, gather.index,
                [&](Index pick, Index source) { gather.dx[source] += gather.dy[pick]; });
}

}  // namespace gradwire::kernels::cpu
