#include "data/arrays/pixels.hpp"

#include <algorithm>
#include <cmath>

namespace gradwire {

Preprocessing standardization_of(const Tensor& pixels) {
  const std::span<const std::uint8_t> values = pixels.values<std::uint8_t>();
  // Integer sums are exact, so ranks on different processors agree.
  std::uint64_t sum = 0;
  std::uint64_t squares = 0;
  for (const std::uint8_t value : values) {
    sum += value;
    squares += static_cast<std::uint16_t>(value * value);
  }
  const auto count = static_cast<double>(values.size());
  const double mean = static_cast<double>(sum) / count;
  const double variance = std::fma(-mean, mean, static_cast<double>(squares) / count);
  return {.scale = 1.0 / 255, .mean = mean / 255, .deviation = variance > 0 ? std::sqrt(variance) / 255 : 1};
}

PixelDataset::PixelDataset(const Tensor& pixels, const Tensor& targets, const Preprocessing& preprocessing)
    : stored_(Batch{{"x", pixels}, {"y", targets}}),
      factor_(static_cast<float>(preprocessing.scale / preprocessing.deviation)),
      offset_(static_cast<float>(-preprocessing.mean / preprocessing.deviation)) {}

Batch PixelDataset::get(std::span<const std::int64_t> indices) const {
  const Batch stored = stored_.get(indices);
  const Tensor inputs = Tensor::empty(stored["x"].shape(), DType::float32, Device::cpu());
  std::ranges::transform(
      stored["x"].values<std::uint8_t>(), inputs.values().begin(),
      [factor = factor_, offset = offset_](float pixel) { return pixel * factor + offset; });
  return {{"x", inputs}, {"y", stored["y"]}};
}

}  // namespace gradwire
