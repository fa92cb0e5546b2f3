// The unfolded input has a row for each element of a filter, in the filter's own order, and a column for each
// output pixel. So the filters need no reordering.

#include "kernels/cuda/conv.hpp"
#include "kernels/cuda/conv_unfolded.hpp"
#include "kernels/cuda/each.cuh"

namespace gradwire::kernels::cuda::unfolded {
namespace {

/// Gives each thread a pixel and a group of channels. Images want neighbouring threads to have neighbouring
/// channels, and patches pixels. With groups in twos, a warp uses whole sectors of both.
struct Jobs {
  struct Job {
    Index pixel;
    Index group;
  };

  Jobs(Index pixel_count, Index groups)
      : count(pixel_count * groups), pixels(pixel_count), pairing(groups % 2 == 0 ? 1 : 0) {}

  __device__ Job operator[](Index job) const {
    const auto [pair, pixel] = pixels.divide(job >> pairing);
    return {pixel, (pair << pairing) + (job & pairing)};
  }

  Index count;
  Divisor pixels;
  int pairing;
};

/// A thread has one output pixel and `n` channels.
template <int n>
struct Unfold {
  __device__ void operator()(Index job) const {
    const auto [pixel, group] = jobs[job];
    const Pixel at = places[pixel];
    const Index pixels = jobs.pixels.value();
    const Index channel_stride = shape.rows.window * shape.columns.window * pixels;
    const float* const image =
        x + at.image * shape.rows.input * shape.columns.input * shape.inputs + n * group;
    const Index top = at.row * shape.rows.stride - shape.rows.padding;
    const Index left = at.column * shape.columns.stride - shape.columns.padding;
    float* to = patches + n * group * channel_stride + pixel;
    for (Index row = top; row < top + shape.rows.window; ++row) {
#pragma unroll 3
      for (Index column = left; column < left + shape.columns.window; ++column, to += pixels) {
        const bool is_inside =
            row >= 0 && row < shape.rows.input && column >= 0 && column < shape.columns.input;
        const Pack<float, n> values =
            is_inside ? load<n>(image + (row * shape.columns.input + column) * shape.inputs) : splat<n>(0.0F);
        for (int j = 0; j < n; ++j) to[j * channel_stride] = values[j];
      }
    }
  }

  ConvShape shape;
  Jobs jobs;
  Pixels places;
  const float* x;
  float* patches;
};

/// The windows along one axis.
struct Windows {
  /// Those from `first` to `last` cover a place.
  struct Cover {
    Index first;
    Index last;
    /// Where the place lies in the first. In each further one it lies a stride earlier.
    Index tap;
  };

  explicit Windows(const Slide& slide)
      : count(slide.output()), size(slide.window), padding(slide.padding), stride(slide.stride) {}

  __device__ Cover over(Index place) const {
    const Index padded = place + padding;
    const Index first = padded < size ? 0 : stride.divide(padded - size).quotient + 1;
    return {first, std::min(stride.divide(padded).quotient, count - 1), padded - first * stride.value()};
  }

  Index count;
  Index size;
  Index padding;
  Divisor stride;
};

/// A thread has one input pixel and `n` channels, and adds up what `Unfold` has made of them.
template <int n>
struct Fold {
  __device__ void operator()(Index job) const {
    const auto [pixel, group] = jobs[job];
    const Pixel at = places[pixel];
    const Windows::Cover down = rows.over(at.row);
    const Windows::Cover across = columns.over(at.column);
    const Index channel_stride = rows.size * columns.size * windows;
    const float* const image = patches + n * group * channel_stride + at.image * rows.count * columns.count;
    Pack<float, n> sums = splat<n>(0.0F);
    for (Index row = down.first, tap = down.tap; row <= down.last; ++row, tap -= rows.stride.value()) {
      const float* from = image + (tap * columns.size + across.tap) * windows + row * columns.count;
#pragma unroll 3
      for (Index column = across.first; column <= across.last; ++column) {
        const float* const value = from + column - (column - across.first) * columns.stride.value() * windows;
        for (int j = 0; j < n; ++j) sums[j] += value[j * channel_stride];
      }
    }
    store(dx + pixel * channels + n * group, sums);
  }

  Windows rows;
  Windows columns;
  Index windows;
  Index channels;
  Jobs jobs;
  Pixels places;
  const float* patches;
  float* dx;
};

Index patch_of(const ConvShape& shape) { return shape.inputs * taps_of(shape); }

template <class Start>
void with_width(const ConvShape& shape, const float* images, const Start& start) {
  return shape.inputs % 4 == 0 && are_aligned(images) ? start(Width<4>{}) : start(Width<1>{});
}

/// The patches [pixels, patch], which lie in `room` unless they are the input itself.
Matrix unfold(const ConvShape& shape, const float* x, float* room, const Site& site) {
  if (is_pointwise(shape)) return {x, shape.inputs, 1};
  const Index pixels = output_pixels(shape);
  with_width(shape, x, [&]<int n>(Width<n> /*width*/) {
    const Pixels places(shape.rows.output(), shape.columns.output());
    const Jobs jobs(pixels, shape.inputs / n);
    for_each_single(jobs.count, Unfold<n>{shape, jobs, places, x, room}, site);
  });
  return {room, 1, pixels};
}

void fold(const ConvShape& shape, const float* patches, float* dx, const Site& site) {
  const Index pixels = shape.batch * shape.rows.input * shape.columns.input;
  with_width(shape, dx, [&]<int n>(Width<n> /*width*/) {
    const Fold<n> body{Windows(shape.rows),
                       Windows(shape.columns),
                       output_pixels(shape),
                       shape.inputs,
                       Jobs(pixels, shape.inputs / n),
                       Pixels(shape.rows.input, shape.columns.input),
                       patches,
                       dx};
    for_each_single(body.jobs.count, body, site);
  });
}

/// As many images of the batch as are unfolded at once.
struct Portion {
  ConvShape shape;
  /// Where they start in x and y.
  Index in_x;
  Index in_y;
  float* room;
};

template <class Visit>
void for_each_portion(const ConvShape& shape, const Site& site, const Visit& visit) {
  const Index pixels = shape.rows.output() * shape.columns.output();
  const Index floats = unfolded_size(shape);
  const Index most = floats == 0 ? shape.batch : most_unfolded / floats;
  const Index images = divide_up(shape.batch, divide_up(shape.batch, most));
  const std::shared_ptr<float> room = site.scratch<float>(images * floats);
  ConvShape some = shape;
  for (Index first = 0; first < shape.batch; first += images) {
    some.batch = std::min(images, shape.batch - first);
    visit(Portion{some, first * shape.rows.input * shape.columns.input * shape.inputs,
                  first * pixels * shape.outputs, room.get()});
  }
}

}  // namespace

void convolve(const Conv& conv, const Site& site) {
  for_each_portion(conv.shape, site, [&](const Portion& portion) {
    const ConvShape& shape = portion.shape;
    run(MatMul{.m = output_pixels(shape),
               .n = shape.outputs,
               .k = patch_of(shape),
               .a = unfold(shape, conv.x + portion.in_x, portion.room, site),
               .b = {conv.weight, 1, patch_of(shape)},
               .c = conv.y + portion.in_y,
               .bias = conv.bias,
               .relu = conv.tail == ConvTail::relu},
        site);
  });
}

void find_input_gradient(const ConvBackward& conv, const Site& site) {
  for_each_portion(conv.shape, site, [&](const Portion& portion) {
    const ConvShape& shape = portion.shape;
    const Index pixels = output_pixels(shape);
    const Index patch = patch_of(shape);
    const Matrix dy{conv.dy + portion.in_y, shape.outputs, 1};
    const Matrix filters{conv.weight, patch, 1};
    float* const dx = conv.dx + portion.in_x;
    if (is_pointwise(shape)) return run(MatMul{pixels, patch, shape.outputs, dy, filters, dx}, site);
    run(MatMul{patch, pixels, shape.outputs, filters.transposed(), dy.transposed(), portion.room}, site);
    fold(shape, portion.room, dx, site);
  });
}

void find_filter_gradient(const ConvBackward& conv, const Site& site) {
  for_each_portion(conv.shape, site, [&](const Portion& portion) {
    const ConvShape& shape = portion.shape;
    run(MatMul{.m = shape.outputs,
               .n = patch_of(shape),
               .k = output_pixels(shape),
               .a = {conv.dy + portion.in_y, 1, shape.outputs},
               .b = unfold(shape, conv.x + portion.in_x, portion.room, site),
               .c = conv.dweight,
               .accumulate = portion.in_y > 0},
        site);
  });
}

}  // namespace gradwire::kernels::cuda::unfolded
