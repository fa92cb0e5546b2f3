// A .npy file is a magic string, a version, a header's length, the header, and the elements. The header is a
// Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }

#include "data/arrays/npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/arrays.hpp>
#include <gradwire/data.hpp>
#include <gradwire/ops.hpp>

#include "base/fail.hpp"

namespace gradwire {
namespace {

constexpr std::size_t max_header_bytes = 1 << 16;

/// Reads the few Python literals that a header holds, from left to right.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(token);
  }

  /// Calls `read_item` for each item between the brackets. A last comma is optional.
  template <class ReadItem>
  void list(std::string_view open, std::string_view close, ReadItem read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view string() {
    const std::string_view quote = accept("'") ? "'" : accept("\"") ? "\"" : "";
    const std::size_t end = rest_.find(quote);
    if (quote.empty() || end == std::string_view::npos) malformed("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    if (!accept("False")) malformed("True or False");
    return false;
  }

  std::int64_t extent() {
    skip_spaces();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc{} || value < 0) malformed("an extent from 0 to 2^63");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2's long integers
    return value;
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }
  [[noreturn]] static void malformed(std::string_view expected) {
    fail("its header is damaged: expected {}", expected);
  }

  std::string_view rest_;
};

struct Header {
  std::optional<std::string> type;
  std::optional<bool> fortran_order;
  std::optional<std::vector<std::int64_t>> extents;
};

Header parse_header(std::string_view text) {
  Header header;
  Scanner scanner(text);
  scanner.list("{", "}", [&] {
    const std::string_view key = scanner.string();
    scanner.expect(":");
    if (key == "descr") {
      if (scanner.accept("[")) fail("it holds records with named fields; save a plain array of numbers");
      header.type = scanner.string();
    } else if (key == "fortran_order") {
      header.fortran_order = scanner.boolean();
    } else if (key == "shape") {
      header.extents.emplace();
      scanner.list("(", ")", [&] { header.extents->push_back(scanner.extent()); });
    } else {
      fail("its header is damaged: it has a key other than 'descr', 'fortran_order' and 'shape'");
    }
  });
  if (!header.type || !header.fortran_order || !header.extents) {
    fail("its header is damaged: it lacks 'descr', 'fortran_order' or 'shape'");
  }
  return header;
}

/// `type` is a byte order, a kind and a width, such as "<f4".
StoredArray describe(std::string_view type, const Shape& shape) {
  constexpr std::array<std::string_view, 12> numbers{"b1", "i1", "i2", "i4", "i8", "u1",
                                                     "u2", "u4", "u8", "f2", "f4", "f8"};
  const std::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
  if (std::ranges::find(numbers, code) == numbers.end()) {
    const char* what = code.starts_with('O')                            ? "pickled Python objects"
                       : code.starts_with('U') || code.starts_with('S') ? "strings"
                                                                        : "an unsupported type";
    fail("it holds {} ('{}'); save it as integers or as float32", what, type);
  }
  const std::endian order = type[0] == '>'   ? std::endian::big
                            : type[0] == '<' ? std::endian::little
                                             : std::endian::native;
  return {code[0], static_cast<std::size_t>(code[1] - '0'), order, shape};
}

/// Reads a file from its start.
struct Cursor {
  const storage::InputFile& input;
  std::uint64_t offset = 0;

  [[nodiscard]] std::uint64_t remaining() const { return input.size() - offset; }

  std::string take(std::size_t count) {
    if (count > remaining()) fail("the file is cut short, within its header");
    std::string text(count, '\0');
    input.read(offset, std::as_writable_bytes(std::span{text}));
    offset += count;
    return text;
  }
};

Header read_header(Cursor& cursor) {
  if (const std::string start = cursor.take(npy_magic.size()); start != npy_magic) {
    fail("it is not a .npy file{}",
         start.starts_with("PK") ? " but a zip archive, such as .npz; unzip it" : "");
  }
  const int version = static_cast<std::uint8_t>(cursor.take(2)[0]);
  if (version < 1 || version > 3) fail("it has version {} of the .npy format; 1 to 3 are supported", version);

  std::size_t length = 0;
  int shift = 0;
  for (const char byte : cursor.take(version == 1 ? 2 : 4)) {
    length |= std::size_t{static_cast<std::uint8_t>(byte)} << shift;
    shift += 8;
  }
  if (length > max_header_bytes)
    fail("its header claims {} bytes, and the limit is {}", length, max_header_bytes);
  return parse_header(cursor.take(length));
}

Tensor with_axes_reversed(Tensor tensor) {
  for (int low = 0, high = tensor.shape().axes() - 1; low < high; ++low, --high) {
    tensor = transpose(tensor, low, high);
  }
  return tensor.contiguous();
}

}  // namespace

NpyLayout read_npy_layout(const storage::InputFile& input) {
  Cursor cursor{input};
  const Header header = read_header(cursor);
  const StoredArray array = describe(*header.type, Shape(*header.extents));
  array.require_bytes(cursor.remaining());
  return {array, *header.fortran_order, cursor.offset};
}

Tensor load_npy(const std::filesystem::path& file) {
  const auto input = storage::open_file(file);
  return storage::blaming(file, [&] {
    NpyLayout layout = read_npy_layout(*input);
    const auto fill = [&](std::span<std::byte> into) { input->read(layout.offset, into); };
    if (!layout.fortran_order) return layout.array.read(fill);

    // Column-major elements are the row-major elements of the transpose.
    std::vector<std::int64_t> extents(layout.array.shape.begin(), layout.array.shape.end());
    std::ranges::reverse(extents);
    layout.array.shape = Shape(extents);
    return with_axes_reversed(layout.array.read(fill));
  });
}

}  // namespace gradwire
