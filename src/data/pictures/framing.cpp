#include "data/pictures/framing.hpp"

#include <algorithm>
#include <cmath>

#include "base/random.hpp"

namespace gradwire::pictures {
namespace {

/// Of a random part's longer side to its shorter.
constexpr double max_aspect = 4.0 / 3;
constexpr int max_attempts = 10;

class Dice {
 public:
  explicit Dice(std::uint64_t key) : key_(key) {}

  double between(double low, double high) { return low + (high - low) * unit_interval(next()); }
  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(next() % bound); }

 private:
  std::uint64_t next() { return random_word(key_, throws_++); }

  std::uint64_t key_;
  std::uint64_t throws_ = 0;
};

/// With torchvision's roundings: the longer side down, and a margin of an odd half to even.
Framing centre(std::int64_t width, std::int64_t height, const PictureSettings& settings) {
  const auto shorter = static_cast<std::int64_t>(static_cast<double>(settings.size) / settings.crop_pct);
  const auto axis = [&](std::int64_t side) {
    const std::int64_t stretched = shorter * side / std::min(width, height);
    const std::int64_t spare = stretched - settings.size;
    const std::int64_t margin = spare / 2 + (spare % 4 == 3 ? 1 : 0);
    return Stretch{{0, side}, stretched, {margin, margin + settings.size}};
  };
  return {axis(width), axis(height)};
}

/// Distributed as torchvision's RandomResizedCrop.
Framing random_part(std::int64_t width, std::int64_t height, std::int64_t size, double min_area, Dice& dice) {
  const auto axis = [&](std::int64_t begin, std::int64_t length) {
    return Stretch{{begin, begin + length}, size, {0, size}};
  };
  for (int attempt = 0; attempt < max_attempts; ++attempt) {
    const double area = static_cast<double>(width * height) * dice.between(min_area, 1);
    const double aspect = std::pow(max_aspect, dice.between(-1, 1));
    const std::int64_t columns = std::llround(std::sqrt(area * aspect));
    const std::int64_t rows = std::llround(std::sqrt(area / aspect));
    if (columns < 1 || columns > width || rows < 1 || rows > height) continue;
    return {axis(dice.below(width - columns + 1), columns), axis(dice.below(height - rows + 1), rows)};
  }
  const auto middle = [&](std::int64_t side, std::int64_t other) {
    const auto length = std::min<std::int64_t>(side, std::llround(static_cast<double>(other) * max_aspect));
    return axis((side - length) / 2, length);
  };
  return {middle(width, height), middle(height, width)};
}

}  // namespace

Framing frame(std::int64_t width, std::int64_t height, const PictureSettings& settings,
              const Augmentation& augmentation, std::uint64_t key) {
  Dice dice(key);
  const bool heads = dice.below(2) == 1;
  Framing framing = augmentation.crop ? random_part(width, height, settings.size, augmentation.min_area, dice)
                                      : centre(width, height, settings);
  framing.mirrored = augmentation.flip && heads;
  return framing;
}

}  // namespace gradwire::pictures
