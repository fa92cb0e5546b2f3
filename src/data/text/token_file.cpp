#include "data/text/token_file.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "data/arrays/npy.hpp"
#include "data/file_tree.hpp"
#include "data/reading.hpp"
#include "data/unicode.hpp"

namespace gradwire::text {
namespace {

/// How much of a file tells what it holds.
constexpr std::uint64_t start_bytes = 4096;
constexpr std::int64_t scan_tokens = 1 << 15;

void require_text(std::string_view start) {
  if (start.starts_with("\x1f\x8b")) fail("it is gzipped; unpack it, since samples are read in any order");
  if (starts_as_utf16(start)) fail("it is UTF-16; save it as UTF-8");
  if (const std::size_t zero = start.find('\0'); zero != std::string_view::npos)
    fail("it is not text: byte {} is zero. A file of tokens must be named .npy or .bin", zero);
}

/// Wider tokens would pass every other check, as tokens with a zero or so after each.
bool looks_wider_than_16_bits(std::string_view start) {
  constexpr std::size_t least_evidence = 256;
  constexpr std::uint8_t most_in_third_byte = 3;
  if (start.size() < least_evidence) return false;
  const auto byte = [&](std::size_t at) { return static_cast<std::uint8_t>(start[at]); };
  bool has_large_token = false;
  for (std::size_t at = 0; at + 4 <= start.size(); at += 4) {
    if (byte(at + 2) > most_in_third_byte || byte(at + 3) != 0) return false;
    has_large_token = has_large_token || byte(at) > most_in_third_byte;
  }
  return has_large_token;
}

template <class Unsigned>
void widen(const std::byte* stored, bool is_signed, std::span<std::int64_t> tokens) {
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    Unsigned bits = 0;
    std::memcpy(&bits, stored + i * sizeof bits, sizeof bits);
    tokens[i] = is_signed ? std::int64_t{static_cast<std::make_signed_t<Unsigned>>(bits)}
                          : static_cast<std::int64_t>(bits);
  }
}

}  // namespace

TokenFile::TokenFile(std::string path) : path_(std::move(path)) {
  const auto input = storage::open_file(path_);
  file_bytes_ = input->size();
  std::string start(std::min(file_bytes_, start_bytes), '\0');
  input->read(0, std::as_writable_bytes(std::span{start}));
  storage::blaming(path_, [&] {
    if (kind_of_file(path_) != FileKind::tokens) {
      require_text(start);
      holds_bytes_ = true;
    } else if (in_lower_case(path_).ends_with(".npy") || start.starts_with(npy_magic)) {
      describe_npy(*input);
    } else {
      describe_bin(start);
    }
  });
  size_ = static_cast<std::int64_t>((file_bytes_ - offset_) / width_);
}

void TokenFile::describe_npy(const storage::InputFile& input) {
  const auto [array, fortran_order, offset] = read_npy_layout(input);
  if (array.kind != 'i' && array.kind != 'u')
    fail("it holds {}, and tokens are integers", array.kind == 'f' ? "floating-point numbers" : "Booleans");
  if (fortran_order && std::ranges::count_if(array.shape, [](std::int64_t extent) { return extent > 1; }) > 1)
    fail("it is stored column by column; save numpy.ascontiguousarray of it");
  offset_ = offset;
  width_ = array.width;
  byte_order_ = array.byte_order;
  is_signed_ = array.kind == 'i';
}

void TokenFile::describe_bin(std::string_view start) {
  width_ = sizeof(std::uint16_t);
  if (file_bytes_ % width_ != 0) fail("its {} bytes are no whole number of uint16 tokens", file_bytes_);
  if (looks_wider_than_16_bits(start))
    fail(
        "a .bin file holds uint16 tokens, and these look wider; save them as .npy, which may have any width");
}

void TokenFile::keep_if_remote(std::uint64_t& room) {
  if (!storage::is_remote(path_) || file_bytes_ > room) return;
  std::vector<std::byte> content(file_bytes_);
  read_bytes(0, content);
  kept_ = std::move(content);
  room -= file_bytes_;
}

void TokenFile::read_bytes(std::uint64_t offset, std::span<std::byte> into) const {
  if (offset + into.size() <= kept_.size()) {
    std::ranges::copy(std::span{kept_}.subspan(offset, into.size()), into.begin());
    return;
  }
  const auto input = storage::open_file(path_);
  if (input->size() != file_bytes_)
    fail<IoError>("{} has changed from {} to {} bytes since it was opened", path_, file_bytes_,
                  input->size());
  input->read(offset, into);
}

void TokenFile::read(std::int64_t first, std::span<std::int64_t> tokens) const {
  std::vector<std::byte> stored(tokens.size() * width_);
  read_bytes(offset_ + first * width_, stored);
  to_native_order(stored, width_, byte_order_);
  switch (width_) {
    case 1:
      return widen<std::uint8_t>(stored.data(), is_signed_, tokens);
    case 2:
      return widen<std::uint16_t>(stored.data(), is_signed_, tokens);
    case 4:
      return widen<std::uint32_t>(stored.data(), is_signed_, tokens);
    default:
      return widen<std::uint64_t>(stored.data(), is_signed_, tokens);
  }
}

std::int64_t TokenFile::scan(std::int64_t bound, std::string_view bound_name) const {
  std::vector<std::int64_t> ends((size_ + scan_tokens - 1) / scan_tokens);
  read_in_parallel(std::ssize(ends), [&](std::int64_t piece) {
    const std::int64_t first = piece * scan_tokens;
    std::vector<std::int64_t> tokens(std::min(scan_tokens, size_ - first));
    read(first, tokens);
    std::int64_t largest = 0;
    for (const std::int64_t& token : tokens) {
      if (token < 0 || token >= bound) {
        fail<IoError>("{}: the token at position {} is {}, out of the range 0 to {} of {}", path_,
                      first + (&token - tokens.data()),
                      is_signed_ ? std::to_string(token) : std::to_string(static_cast<std::uint64_t>(token)),
                      bound - 1, bound_name);
      }
      largest = std::max(largest, token);
    }
    ends[piece] = largest + 1;
  });
  return ends.empty() ? 0 : std::ranges::max(ends);
}

}  // namespace gradwire::text
