#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool.cpp"
#include <hwy/foreach_target.h>

#include <cmath>
#include <limits>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

/// The part of one window that lies inside the image.
struct Span {
  Span(const Slide& slide, Index output)
      : begin(std::max<Index>(output * slide.stride - slide.padding, 0)),
        end(std::min(output * slide.stride - slide.padding + slide.window, slide.input)) {}

  Index begin;
  Index end;
};

struct Window {
  Span rows;
  Span columns;
  /// The offsets of the input image, and of the output pixel.
  Index image;
  Index output;
};

template <class Body>
void for_each_window(const PoolShape& shape, const Body& body) {
  const Index height = shape.rows.output();
  const Index width = shape.columns.output();
  const Index image_size = shape.rows.input * shape.columns.input * shape.channels;
  parallel_for(shape.batch, image_size, [&](Index begin, Index end) {
    for (Index image = begin; image < end; ++image) {
      for (Index pixel = 0; pixel < height * width; ++pixel) {
        body(Window{{shape.rows, pixel / width},
                    {shape.columns, pixel % width},
                    image * image_size,
                    (image * height * width + pixel) * shape.channels});
      }
    }
  });
}

void take_maximum(const Pool& pool, const Window& window) {
  const Index channels = pool.shape.channels;
  const Index width = pool.shape.columns.input;
  float* const y = pool.y + window.output;
  std::int32_t* const winners = pool.winners + window.output;
  std::fill_n(y, channels, -std::numeric_limits<float>::infinity());
  std::fill_n(winners, channels, static_cast<std::int32_t>(window.rows.begin * width + window.columns.begin));
  for (Index row = window.rows.begin; row < window.rows.end; ++row) {
    for (Index column = window.columns.begin; column < window.columns.end; ++column) {
      const auto pixel = static_cast<std::int32_t>(row * width + column);
      const float* const x = pool.x + window.image + pixel * channels;
#pragma omp simd
      for (Index c = 0; c < channels; ++c) {
        const float best = y[c];
        const std::int32_t winner = winners[c];
        const bool wins = x[c] > best || std::isnan(x[c]);
        y[c] = wins ? x[c] : best;
        winners[c] = wins ? pixel : winner;
      }
    }
  }
}

/// Adds a share of `from` to `to` for each pixel of the window. One of the two steps from pixel to pixel.
void spread(const PoolShape& shape, const Window& window, const float* from, Index from_step, float* to,
            Index to_step) {
  const float share = 1 / static_cast<float>(shape.rows.window * shape.columns.window);
  for (Index row = window.rows.begin; row < window.rows.end; ++row) {
    for (Index column = window.columns.begin; column < window.columns.end; ++column) {
      const Index pixel = row * shape.columns.input + column;
#pragma omp simd
      for (Index c = 0; c < shape.channels; ++c)
        to[pixel * to_step + c] += share * from[pixel * from_step + c];
    }
  }
}

}  // namespace

void run_pool(const Pool& pool) {
  const Index channels = pool.shape.channels;
  for_each_window(pool.shape, [&](const Window& window) {
    if (pool.winners != nullptr) return take_maximum(pool, window);
    std::fill_n(pool.y + window.output, channels, 0.0F);
    spread(pool.shape, window, pool.x + window.image, channels, pool.y + window.output, 0);
  });
}

void run_pool_backward(const PoolBackward& pool) {
  const Index channels = pool.shape.channels;
  std::fill_n(pool.dx, pool.shape.batch * pool.shape.rows.input * pool.shape.columns.input * channels, 0.0F);
  for_each_window(pool.shape, [&](const Window& window) {
    const float* const dy = pool.dy + window.output;
    float* const dx = pool.dx + window.image;
    if (pool.winners == nullptr) return spread(pool.shape, window, dy, 0, dx, channels);
    for (Index c = 0; c < channels; ++c) dx[pool.winners[window.output + c] * channels + c] += dy[c];
  });
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {
GRADWIRE_DISPATCH(Pool, run_pool)
GRADWIRE_DISPATCH(PoolBackward, run_pool_backward)
}  // namespace gradwire::kernels::cpu
#endif
