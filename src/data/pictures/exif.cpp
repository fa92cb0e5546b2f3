// EXIF data is a TIFF file: "II" or "MM" for the byte order, 42, and the offset of a directory. That is a
// count and entries of 12 bytes: a tag, a type, a count and a value.

#include "data/pictures/decode.hpp"

namespace gradwire::pictures {

int orientation_in(Bytes exif) {
  constexpr std::size_t header_bytes = 8;
  constexpr std::size_t entry_bytes = 12;
  constexpr std::size_t orientation_tag = 0x112;
  constexpr std::size_t type_long = 4;
  if (exif.size() < header_bytes || exif[0] != exif[1] || (exif[0] != 'I' && exif[0] != 'M')) return 1;

  // Zero beyond the end.
  const auto number = [&](std::size_t offset, std::size_t width) {
    std::size_t value = 0;
    if (offset + width > exif.size()) return value;
    for (std::size_t i = 0; i < width; ++i)
      value = value << 8U | exif[offset + (exif[0] == 'M' ? i : width - 1 - i)];
    return value;
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t index = 0, entries = number(directory, 2); index < entries; ++index) {
    const std::size_t entry = directory + 2 + index * entry_bytes;
    if (number(entry, 2) != orientation_tag) continue;
    const std::size_t value = number(entry + 8, number(entry + 2, 2) == type_long ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace gradwire::pictures
