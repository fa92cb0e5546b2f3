#pragma once

// From a file to pixels.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/storage.hpp"

namespace gradwire::pictures {

inline constexpr std::uint64_t max_file_bytes = std::uint64_t{1} << 30U;
inline constexpr std::int64_t max_side = 65'535;
inline constexpr std::int64_t max_pixels = std::int64_t{1} << 28U;

/// With a fourth byte, a pixel moves as one word.
struct alignas(4) Pixel {
  std::uint8_t red;
  std::uint8_t green;
  std::uint8_t blue;
  std::uint8_t unused;
};

/// Another's pixels. Cutting, turning and mirroring them only change these numbers.
struct View {
  const Pixel* corner;
  std::int64_t width;
  std::int64_t height;
  /// The steps to the next pixel in each direction.
  std::ptrdiff_t right;
  std::ptrdiff_t down;

  [[nodiscard]] const Pixel& at(std::int64_t x, std::int64_t y) const { return corner[x * right + y * down]; }
  [[nodiscard]] View mirrored() const { return {&at(width - 1, 0), width, height, -right, down}; }
  [[nodiscard]] View upside_down() const { return {&at(0, height - 1), width, height, right, -down}; }
  [[nodiscard]] View transposed() const { return {corner, height, width, down, right}; }
};

/// Rows of pixels, which start unwritten.
class Raster {
 public:
  /// Throws beyond the limits, before it allocates.
  Raster(std::int64_t width, std::int64_t height);

  [[nodiscard]] std::span<Pixel> row(std::int64_t y) {
    return {&pixels_[y * width_], static_cast<std::size_t>(width_)};
  }
  [[nodiscard]] View view() const { return {pixels_.get(), width_, height_, 1, width_}; }

 private:
  std::int64_t width_;
  std::int64_t height_;
  std::unique_ptr<Pixel[]> pixels_;
};

/// A picture as its file stores it.
struct Picture {
  Raster raster;
  /// EXIF's number.
  int orientation = 1;

  [[nodiscard]] View upright() const;
};

using Bytes = std::span<const std::uint8_t>;

/// Tells the format by the content. Throws IoError.
Picture decode(const storage::Path& file);

/// Both throw InvalidArgument, and never make up pixels that the file lacks.
Picture decode_jpeg(Bytes file);
Picture decode_png(Bytes file);

/// From 1 to 8, of EXIF data that starts at its TIFF header. Damaged data gives 1, as it does in viewers.
int orientation_in(Bytes exif);

}  // namespace gradwire::pictures
