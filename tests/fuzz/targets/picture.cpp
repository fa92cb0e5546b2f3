// A JPEG or PNG file.

#include <array>

#include "data/pictures/decode.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

/// A picture may take gigabytes and be within the limits. Those are passed over, since they only take long.
bool may_be_large(std::string_view file) {
  const auto is_large = [&](std::size_t at, std::size_t width) {
    std::array<double, 2> sides{};
    for (std::size_t byte = 0; byte < 2 * width && at + byte < file.size(); ++byte)
      sides[byte / width] = sides[byte / width] * 256 + static_cast<std::uint8_t>(file[at + byte]);
    return sides[0] * sides[1] > 1 << 16 && sides[0] * sides[1] <= pictures::max_pixels;
  };
  for (std::size_t at = 0; at + 1 < file.size(); ++at) {
    const std::uint8_t marker = file[at + 1];
    const bool is_frame = file[at] == '\xff' && marker >> 4U == 0xc && marker != 0xc4;
    if (is_frame ? is_large(at + 5, 2) : file.substr(at).starts_with("IHDR") && is_large(at + 4, 4))
      return true;
  }
  return false;
}

void run(std::string_view input) {
  if (may_be_large(input)) return;
  const pictures::Picture picture = pictures::decode(file_with(input, "picture"));
  const pictures::View stored = picture.raster.view();
  const pictures::View upright = picture.upright();
  for (const pictures::Pixel* corner : {upright.corner, &upright.at(upright.width - 1, upright.height - 1)})
    expect(corner >= stored.corner && corner < stored.corner + stored.width * stored.height,
           "turning stays within the pixels");
}

const Named target("picture", run);

}  // namespace
}  // namespace gradwire::fuzz
