#include "data/csv/records/lines.hpp"

#include <algorithm>
#include <cstring>

#include "data/phrases.hpp"
#include "data/unicode.hpp"

namespace gradwire::csv {
namespace {

/// Small enough to stay in the cache while it is parsed.
constexpr std::size_t block_bytes = std::size_t{64} << 10U;

}  // namespace

Lines::Lines(storage::Path file, const std::string& encoding)
    : file_(std::move(file)), decoder_(file_, encoding) {}

std::optional<std::string_view> Lines::next() {
  std::size_t end = unread().find('\n');
  while (end == std::string_view::npos) {
    const std::size_t searched = unread().size();
    if (searched > max_row_bytes || !refill()) break;
    end = unread().find('\n', searched);
  }
  if (next_.offset == end_) return std::nullopt;
  std::string_view line = unread().substr(0, end);
  const bool plain = next_.offset >= plain_from_;
  next_ = {std::min(next_.offset + line.size() + 1, end_), number() + 1};
  if (line.size() > max_row_bytes)
    fail_at(number(), "the line is longer than the limit of {} bytes", max_row_bytes);
  if (plain) return line;
  check(line);
  // On any line, since files are often joined with cat.
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  if (is_beyond_latin(line)) last_beyond_latin_ = number();
  return line;
}

std::string_view Lines::unread() const {
  return {buffer_.data() + (next_.offset - begin_), end_ - next_.offset};
}

bool Lines::refill() {
  if (!remembering_ && begin_ < next_.offset) {
    std::memmove(buffer_.data(), unread().data(), unread().size());
    begin_ = next_.offset;
  }
  const std::size_t kept = end_ - begin_;
  buffer_.resize(std::max(buffer_.size(), kept + block_bytes));
  std::span<char> block = std::span{buffer_}.subspan(kept, block_bytes);
  try {
    block = block.first(decoder_.read(block));
  } catch (const InvalidArgument& error) {
    fail_at(number() + 1, "{}", error.what());
  }
  const std::size_t size = line_ends_.unify(block);
  end_ += size;
  if (!is_plain({block.data(), size})) plain_from_ = end_;
  return !block.empty();
}

void Lines::check(std::string_view line) const {
  const std::size_t sound_bytes = sound_bytes_of(line);
  if (sound_bytes == line.size()) return;
  if (number() == 1 && starts_as_utf16(line))
    fail_at(1, "the text is not UTF-8: it begins with the mark of UTF-16. Pass --encoding UTF-16");
  const std::string where =
      sound_bytes == 0 ? "at the start of the line" : "after " + in_quotes(line.substr(0, sound_bytes));
  if (line[sound_bytes] == '\0') {
    fail_at(
        number(),
        "there is a zero byte {}, so the file is damaged, is not text, or needs --encoding, such as UTF-16LE",
        where);
  }
  fail_at(
      number(),
      "the text is not UTF-8: it has the byte 0x{:02x} {}. Name the file's encoding with --encoding, such "
      "as WINDOWS-1252",
      static_cast<unsigned char>(line[sound_bytes]), where);
}

}  // namespace gradwire::csv
