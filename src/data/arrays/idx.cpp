// An IDX file is two zero bytes, a type code, the number of axes, a 32-bit extent for each axis, and the
// elements. All numbers are big-endian.

#include "data/arrays/idx.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "base/fail.hpp"
#include "base/storage.hpp"

namespace gradwire {
namespace {

/// Deflate cannot shrink anything further.
constexpr std::uint64_t max_compression_ratio = 1032;

struct IdxType {
  std::uint8_t code;
  char kind;
  std::size_t width;
};

constexpr std::array<IdxType, 6> idx_types{
    {{0x08, 'u', 1}, {0x09, 'i', 1}, {0x0b, 'i', 2}, {0x0c, 'i', 4}, {0x0d, 'f', 4}, {0x0e, 'f', 8}}};

std::uint32_t read_word(GzipReader& input) {
  std::array<std::byte, 4> bytes{};
  if (input.read(bytes) < bytes.size()) fail("the file is cut short, within its header");
  std::uint32_t word = 0;
  for (const std::byte byte : bytes) word = word << 8U | std::to_integer<std::uint32_t>(byte);
  return word;
}

StoredArray read_header(GzipReader& input) {
  const std::uint32_t magic = read_word(input);
  const auto* type = std::ranges::find(idx_types, magic >> 8U, &IdxType::code);
  if (type == idx_types.end()) fail("it is not an IDX file: its magic number is {:#010x}", magic);
  const int axes = static_cast<std::uint8_t>(magic);
  if (axes > Shape::max_axes) fail("its header claims {} axes, and the limit is {}", axes, Shape::max_axes);
  std::vector<std::int64_t> extents(axes);
  for (std::int64_t& extent : extents) extent = read_word(input);
  return {type->kind, type->width, std::endian::big, Shape(extents)};
}

}  // namespace

StoredArray read_idx_header(GzipReader& input) {
  const StoredArray array = read_header(input);
  if (!input.compressed()) {
    array.require_bytes(input.stored_bytes_left());
  } else if (array.bytes() / max_compression_ratio > input.stored_bytes()) {
    fail("the file is cut short: {} gzipped bytes cannot hold the shape {}", input.stored_bytes(),
         to_string(array.shape));
  }
  return array;
}

Tensor load_idx(const std::filesystem::path& file) {
  return storage::blaming(file, [&] {
    GzipReader input(file);
    const StoredArray array = read_idx_header(input);
    Tensor tensor = array.read([&](std::span<std::byte> into) { array.require_bytes(input.read(into)); });
    // Reading on to the end also makes zlib verify the checksum.
    if (std::byte extra{}; input.read({&extra, 1}) > 0) {
      fail("the file is too long: more follows the elements of the shape {}", to_string(array.shape));
    }
    return tensor;
  });
}

}  // namespace gradwire
