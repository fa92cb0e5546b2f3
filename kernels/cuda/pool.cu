#include <cmath>

#include "kernels/cuda/each.cuh"

namespace gradwire::kernels::cuda {
namespace {

struct Span {
  Index begin;
  Index end;
};

/// A slide, seen from either side.
struct Windows {
  explicit Windows(const Slide& slide) : slide(slide), outputs(slide.output()), stride(slide.stride) {}

  /// The part of one window that lies inside the image.
  __device__ Span inputs_of(Index output) const {
    const Index first = output * slide.stride - slide.padding;
    return {std::max<Index>(first, 0), std::min(first + slide.window, slide.input)};
  }

  /// The windows that cover one pixel.
  __device__ Span outputs_of(Index input) const {
    const Index padded = input + slide.padding;
    return {padded < slide.window ? 0 : stride.divide(padded - slide.window).quotient + 1,
            std::min(stride.divide(padded).quotient + 1, outputs)};
  }

  Slide slide;
  Index outputs;
  Divisor stride;
};

struct Geometry {
  explicit Geometry(const PoolShape& shape)
      : rows(shape.rows),
        columns(shape.columns),
        channels(shape.channels),
        share(1 / static_cast<float>(shape.rows.window * shape.columns.window)) {}

  Windows rows;
  Windows columns;
  Divisor channels;
  /// Of each pixel in an average.
  float share;
};

template <bool maximum>
struct PoolWindows {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const auto [number, channel] = shape.channels.divide(i);
    const Pixel output = outputs[number];
    const Span rows = shape.rows.inputs_of(output.row);
    const Span columns = shape.columns.inputs_of(output.column);
    const Index width = shape.columns.slide.input;
    const float* const image = x + output.image * shape.rows.slide.input * width * shape.channels.value();

    Pack<float, n> result = splat<n>(maximum ? -INFINITY : 0.0F);
    Pack<std::int32_t, n> winner = splat<n>(static_cast<std::int32_t>(rows.begin * width + columns.begin));
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index pixel = row * width + columns.begin; pixel < row * width + columns.end; ++pixel) {
        const Pack<float, n> values = load<n>(image + pixel * shape.channels.value() + channel);
        for (int j = 0; j < n; ++j) {
          if (!maximum) {
            result[j] += shape.share * values[j];
          } else if (values[j] > result[j] || std::isnan(values[j])) {
            result[j] = values[j];
            winner[j] = static_cast<std::int32_t>(pixel);
          }
        }
      }
    }
    store(y + i, result);
    if (maximum) store(winners + i, winner);
  }

  Geometry shape;
  Pixels outputs;
  const float* x;
  float* y;
  std::int32_t* winners;
};

/// Each input collects from its windows, where the CPU's windows hand out, so no two threads add to one
/// place.
struct CollectFromWindows {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const auto [number, channel] = shape.channels.divide(i);
    const Pixel input = inputs[number];
    const Span rows = shape.rows.outputs_of(input.row);
    const Span columns = shape.columns.outputs_of(input.column);
    const auto pixel = static_cast<std::int32_t>(input.row * inputs.width.value() + input.column);

    Pack<float, n> sum = splat<n>(0.0F);
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Index line = (input.image * shape.rows.outputs + row) * shape.columns.outputs;
      for (Index column = columns.begin; column < columns.end; ++column) {
        const Index output = (line + column) * shape.channels.value() + channel;
        const Pack<float, n> gradients = load<n>(dy + output);
        if (winners == nullptr) {
          for (int j = 0; j < n; ++j) sum[j] += shape.share * gradients[j];
        } else {
          const Pack<std::int32_t, n> winner = load<n>(winners + output);
          for (int j = 0; j < n; ++j) sum[j] += winner[j] == pixel ? gradients[j] : 0.0F;
        }
      }
    }
    store(dx + i, sum);
  }

  Geometry shape;
  Pixels inputs;
  const float* dy;
  const std::int32_t* winners;
  float* dx;
};

Range images(const PoolShape& shape, const Pixels& pixels, bool is_aligned) {
  return Range::packed_if(is_aligned && shape.channels % 4 == 0,
                          shape.batch * pixels.height.value() * pixels.width.value() * shape.channels);
}

}  // namespace

void run(const Pool& pool, const Site& site) {
  const Geometry shape(pool.shape);
  const Pixels outputs(shape.rows.outputs, shape.columns.outputs);
  const Range range = images(pool.shape, outputs, are_aligned(pool.x, pool.y, pool.winners));
  if (pool.winners != nullptr) {
    for_each(range, PoolWindows<true>{shape, outputs, pool.x, pool.y, pool.winners}, site);
  } else {
    for_each(range, PoolWindows<false>{shape, outputs, pool.x, pool.y, nullptr}, site);
  }
}

void run(const PoolBackward& pool, const Site& site) {
  const Pixels inputs(pool.shape.rows.input, pool.shape.columns.input);
  for_each(images(pool.shape, inputs, are_aligned(pool.dy, pool.winners, pool.dx)),
           CollectFromWindows{Geometry(pool.shape), inputs, pool.dy, pool.winners, pool.dx}, site);
}

}  // namespace gradwire::kernels::cuda
