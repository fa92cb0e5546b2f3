#include "data/pictures/decode.hpp"

#include <string>
#include <string_view>

#include "base/fail.hpp"

namespace gradwire::pictures {
namespace {

/// What tends to hide behind a picture's name.
std::string_view foreign_format(std::string_view content) {
  using namespace std::string_view_literals;
  const auto has = [&](std::size_t offset, std::string_view mark) {
    return content.size() >= offset && content.substr(offset).starts_with(mark);
  };
  if (has(0, "GIF8")) return "GIF";
  if (has(0, "RIFF") && has(8, "WEBP")) return "WebP";
  if (has(4, "ftyp")) return "HEIF, AVIF or video";
  if (has(0, "BM")) return "BMP";
  if (has(0, "II*\0"sv) || has(0, "MM\0*"sv)) return "TIFF";
  if (has(0, "<")) return "HTML or XML";
  if (has(0, "version https://git-lfs")) return "a pointer of Git LFS";
  return {};
}

}  // namespace

Raster::Raster(std::int64_t width, std::int64_t height) : width_(width), height_(height) {
  if (width > max_side || height > max_side || width * height > max_pixels) {
    fail("its header claims {} x {} pixels, and the limits are {} a side and {} in all", width, height,
         max_side, max_pixels);
  }
  pixels_ = std::make_unique_for_overwrite<Pixel[]>(width * height);
}

View Picture::upright() const {
  const View stored = orientation >= 5 ? raster.view().transposed() : raster.view();
  switch ((orientation - 1) % 4) {
    case 1:
      return stored.mirrored();
    case 2:
      return stored.mirrored().upside_down();
    case 3:
      return stored.upside_down();
    default:
      return stored;
  }
}

Picture decode(const storage::Path& file) {
  return storage::blaming(file, [&] {
    const std::string content = storage::read_file(file, max_file_bytes);
    const Bytes bytes{reinterpret_cast<const std::uint8_t*>(content.data()), content.size()};
    if (content.starts_with("\xff\xd8")) return decode_jpeg(bytes);
    if (content.starts_with("\x89PNG")) return decode_png(bytes);
    if (content.empty()) fail("the file is empty");
    const std::string_view format = foreign_format(content);
    fail("it is neither JPEG nor PNG{}{}", format.empty() ? "" : ", but looks like ", format);
  });
}

}  // namespace gradwire::pictures
