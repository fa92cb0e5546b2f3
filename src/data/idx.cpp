// An IDX file is two zero bytes, a type code, the number of axes, a 32-bit extent for each axis, and the
// elements. All numbers are big-endian.

#include "data/idx.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <system_error>
#include <vector>

#include "base/fail.hpp"
#include "base/storage.hpp"
#include "data/stored_array.hpp"

namespace gradwire {
namespace {

/// Deflate cannot shrink anything further.
constexpr std::uint64_t max_compression_ratio = 1032;

/// A file's bytes, inflated if it is gzipped.
class GzipReader {
 public:
  explicit GzipReader(const std::filesystem::path& path) : file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) fail("it cannot be opened: {}", std::generic_category().message(errno));
  }

  [[nodiscard]] bool compressed() const { return gzdirect(file_.get()) == 0; }
  [[nodiscard]] std::uint64_t position() const { return gztell(file_.get()); }

  /// Fills `into`, and returns fewer bytes only at the end of a sound file.
  std::size_t read(std::span<std::byte> into) {
    const std::size_t count = gzfread(into.data(), 1, into.size(), file_.get());
    int status = Z_OK;
    const std::string_view message = gzerror(file_.get(), &status);
    if (status == Z_BUF_ERROR) fail("the file is cut short: its gzip stream ends early");
    // zlib's message starts with the path.
    if (status != Z_OK) fail("it is damaged or unreadable:{}", message.substr(message.rfind(':') + 1));
    return count;
  }

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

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

Tensor load_idx(const std::filesystem::path& file) {
  const std::uint64_t file_bytes = storage::open_file(file)->size();
  return storage::blaming(file, [&] {
    GzipReader input(file);
    const StoredArray array = read_header(input);
    if (!input.compressed()) {
      array.require_bytes(file_bytes - input.position());
    } else if (array.bytes() / max_compression_ratio > file_bytes) {
      fail("the file is cut short: {} gzipped bytes cannot hold the shape {}", file_bytes,
           to_string(array.shape));
    }
    Tensor tensor = array.read([&](std::span<std::byte> into) { array.require_bytes(input.read(into)); });
    // Reading on to the end also makes zlib verify the checksum.
    if (std::byte extra{}; input.read({&extra, 1}) > 0) {
      fail("the file is too long: more follows the elements of the shape {}", to_string(array.shape));
    }
    return tensor;
  });
}

}  // namespace gradwire
