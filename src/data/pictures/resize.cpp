// Published models were evaluated on Pillow's pixels, so the arithmetic is the same: a filter that widens as
// the picture shrinks, weights in fixed point, and a pass along each axis, each rounded to 8 bits.

#include "data/pictures/resize.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "data/pictures/weighted_sum.hpp"

namespace gradwire::pictures {
namespace {

/// The cubic is Keys's, with a = -0.5.
double filter(Interpolation interpolation, double offset) {
  const double x = std::abs(offset);
  if (interpolation == Interpolation::bilinear) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

/// For each pixel that an axis keeps, the run of source pixels that it is made of, and their weights.
class Taps {
 public:
  Taps(const Stretch& axis, Interpolation interpolation) {
    const double scale = static_cast<double>(axis.source.size()) / static_cast<double>(axis.stretched);
    const double widening = std::max(scale, 1.0);
    const double reach = (interpolation == Interpolation::bicubic ? 2 : 1) * widening;
    const double narrowing = 1 / widening;
    const auto nearest = [&](double position) {
      return std::clamp<std::int64_t>(std::floor(position + 0.5), 0, axis.source.size());
    };
    std::vector<double> exact;
    for (std::int64_t pixel = axis.kept.begin; pixel < axis.kept.end; ++pixel) {
      const double centre = (static_cast<double>(pixel) + 0.5) * scale;
      const Range run{nearest(centre - reach), nearest(centre + reach)};
      exact.clear();
      for (std::int64_t at = run.begin; at < run.end; ++at)
        exact.push_back(filter(interpolation, (static_cast<double>(at) - centre + 0.5) * narrowing));
      const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
      runs_.push_back({{axis.source.begin + run.begin, axis.source.begin + run.end}, weights_.size()});
      for (const double weight : exact) weights_.push_back(std::lround(weight / total * (1 << weight_bits)));
    }
  }

  /// The source pixels that count at all.
  [[nodiscard]] Range used() const { return {runs_.front().source.begin, runs_.back().source.end}; }

  /// `lines` has `width` pixels for each of those that are `used`.
  void apply(std::int64_t pixel, const Pixel* lines, std::int64_t width, Pixel* result) const {
    const auto& [source, first_weight] = runs_[pixel];
    weighted_sum(lines + (source.begin - used().begin) * width, width,
                 std::span{weights_}.subspan(first_weight, source.size()), result);
  }

 private:
  struct Run {
    Range source;
    std::size_t first_weight;
  };

  std::vector<Run> runs_;
  std::vector<std::int32_t> weights_;
};

/// Works on a few rows at a time, transposed, so that this pass too adds up whole vectors.
Raster resize_across(const View& picture, Range rows, const Taps& taps, std::int64_t width) {
  const Range columns = taps.used();
  Raster result((width + block_pixels - 1) / block_pixels * block_pixels, rows.size());
  std::vector<Pixel> band(columns.size() * block_pixels);
  std::vector<Pixel> narrowed(result.row(0).size() * block_pixels);
  for (std::int64_t top = 0; top < rows.size(); top += block_pixels) {
    const std::int64_t height = std::min(block_pixels, rows.size() - top);
    for (std::int64_t x = 0; x < columns.size(); ++x) {
      const Pixel* const column = &picture.at(columns.begin + x, rows.begin + top);
      Pixel* const line = &band[x * block_pixels];
      for (std::int64_t y = 0, step = picture.down; y < height; ++y) line[y] = column[y * step];
    }
    for (std::int64_t x = 0; x < width; ++x)
      taps.apply(x, band.data(), block_pixels, &narrowed[x * block_pixels]);
    for (std::int64_t y = 0; y < height; ++y) {
      const Pixel* const first = &narrowed[y];
      const std::span<Pixel> row = result.row(top + y);
      for (std::size_t x = 0; x < row.size(); ++x) row[x] = first[x * block_pixels];
    }
  }
  return result;
}

Resized resize_across_first(const View& picture, const Stretch& first, const Stretch& second,
                            Interpolation interpolation) {
  const Taps taps(second, interpolation);
  const Raster halfway = resize_across(picture, taps.used(), Taps(first, interpolation), first.kept.size());
  const View rows = halfway.view();
  Raster result(rows.width, second.kept.size());
  for (std::int64_t y = 0; y < second.kept.size(); ++y)
    taps.apply(y, rows.corner, rows.width, result.row(y).data());
  View kept = result.view();
  kept.width = first.kept.size();
  return {std::move(result), kept};
}

}  // namespace

Resized resize(const View& picture, const Stretch& across, const Stretch& down, Interpolation interpolation) {
  // The order changes the rounding. This rule is that of Pillow 13; older releases go across first.
  const auto lost = [](const Stretch& axis) { return axis.source.size() - axis.stretched; };
  if (lost(down) <= std::max<std::int64_t>(2 * lost(across), 0))
    return resize_across_first(picture, across, down, interpolation);
  Resized result = resize_across_first(picture.transposed(), down, across, interpolation);
  result.view = result.view.transposed();
  return result;
}

}  // namespace gradwire::pictures
