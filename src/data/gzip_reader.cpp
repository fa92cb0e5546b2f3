#include "data/gzip_reader.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <limits>
#include <new>

#include "base/fail.hpp"

namespace gradwire {

GzipReader::GzipReader(const storage::Path& file) : file_(storage::open_file(file)) {
  constexpr std::array gzip_magic{std::byte{0x1f}, std::byte{0x8b}};
  std::array<std::byte, 2> magic{};
  if (file_->size() >= magic.size()) file_->read(0, magic);
  if (magic != gzip_magic) return;

  constexpr int gzip_only = MAX_WBITS + 16;
  input_.resize(std::size_t{64} << 10U);
  inflater_ = std::make_unique<z_stream>();
  if (inflateInit2(inflater_.get(), gzip_only) != Z_OK) throw std::bad_alloc();
}

GzipReader::~GzipReader() {
  if (inflater_) inflateEnd(inflater_.get());
}

std::size_t GzipReader::read(std::span<std::byte> into) {
  return compressed() ? read_inflated(into) : read_stored(into);
}

std::size_t GzipReader::read_stored(std::span<std::byte> into) {
  into = into.first(std::min<std::uint64_t>(into.size(), stored_bytes_left()));
  file_->read(offset_, into);
  offset_ += into.size();
  return into.size();
}

std::size_t GzipReader::read_inflated(std::span<std::byte> into) {
  z_stream& stream = *inflater_;
  std::size_t filled = 0;
  while (filled < into.size()) {
    if (stream.avail_in == 0) {
      stream.next_in = reinterpret_cast<Bytef*>(input_.data());
      stream.avail_in = read_stored(input_);
    }
    if (!within_member_ && stream.avail_in == 0) break;
    if (!within_member_ && *stream.next_in == 0) {  // padding, which gzip allows too
      ++stream.next_in;
      --stream.avail_in;
      continue;
    }
    const uInt room = std::min<std::size_t>(into.size() - filled, std::numeric_limits<uInt>::max());
    stream.next_out = reinterpret_cast<Bytef*>(into.data() + filled);
    stream.avail_out = room;
    const int status = inflate(&stream, Z_NO_FLUSH);
    filled += room - stream.avail_out;
    if (status == Z_BUF_ERROR) fail("the file is cut short: its gzip stream ends early");
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status != Z_OK && status != Z_STREAM_END) {
      fail("its gzip stream is damaged: {}", stream.msg != nullptr ? stream.msg : zError(status));
    }
    within_member_ = status == Z_OK;
    if (!within_member_) inflateReset(&stream);
  }
  return filled;
}

}  // namespace gradwire
