#include "data/clicks/line_reader.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "data/binary_formats.hpp"
#include "data/clicks/fields.hpp"
#include "data/unicode.hpp"

namespace gradwire::clicks {
namespace {

/// Small enough to stay in the cache while its lines are found.
constexpr std::size_t block_bytes = std::size_t{128} << 10U;

/// Names what a file is instead, where its first line would only give a baffling error.
void require_text(std::string_view start) {
  refuse_binary_formats(start);
  if (starts_as_utf16(start)) fail("it is in UTF-16. Convert it to UTF-8");
  const std::string_view line = start.substr(0, start.find('\n'));
  if (line.substr(0, line.find_first_of(" \t")).find('\0') != std::string_view::npos)
    fail("it is not text in libsvm or tab-separated form");
}

/// A row whose label a spreadsheet has turned into #N/A is no comment, and must not be dropped as one.
bool is_comment(std::string_view first_word, std::string_view rest) {
  if (first_word == "#" && rest.starts_with(' ')) return true;
  return first_word.starts_with('#') && rest.find('\t') == std::string_view::npos;
}

}  // namespace

LineReader::LineReader(const storage::Path& file) : input_(file), place_{&file, 1} {
  place_.blaming([&] { refill(); });
  storage::blaming(file, [&] { require_text(unread_); });
  place_.line = 0;
}

std::optional<Line> LineReader::next() {
  return place_.blaming([&]() -> std::optional<Line> {
    while (const std::optional<std::string_view> text = next_text()) {
      std::string_view rest = *text;
      const std::string_view label = take_word(rest);
      if (label.empty() || is_comment(label, rest)) continue;
      return Line{*text, place_, is_positive(label.substr(0, label.find('#', 1)))};
    }
    return std::nullopt;
  });
}

std::optional<std::string_view> LineReader::next_text() {
  ++place_.line;
  std::size_t end = unread_.find('\n');
  while (end == std::string_view::npos && !input_ended_ && unread_.size() <= max_line_bytes) {
    const std::size_t searched = unread_.size();
    refill();
    end = unread_.find('\n', searched);
  }
  if (unread_.empty()) return std::nullopt;
  std::string_view text = unread_.substr(0, end);
  if (text.size() > max_line_bytes) fail("the line is longer than the limit of {} bytes", max_line_bytes);
  unread_.remove_prefix(std::min(text.size() + 1, unread_.size()));

  // On any line, since files are often joined with cat.
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  return text;
}

void LineReader::refill() {
  const std::size_t kept = unread_.size();
  if (kept > 0) std::memmove(buffer_.data(), unread_.data(), kept);
  buffer_.resize(std::max(buffer_.size(), kept + block_bytes));
  const std::span block = std::span{buffer_}.subspan(kept, block_bytes);
  const std::size_t count = input_.read(std::as_writable_bytes(block));
  input_ended_ = count < block_bytes;
  unread_ = {buffer_.data(), kept + line_ends_.unify(block.first(count))};
}

bool LineReader::is_positive(std::string_view label) {
  const int value = parse_label(label);
  if (value == 1) return true;
  if (negative_label_.value_or(value) != value) {
    fail("the label is {}, and an earlier one was {}. There must be two classes: 1 and 0, or +1 and -1",
         value, *negative_label_);
  }
  negative_label_ = value;
  return false;
}

}  // namespace gradwire::clicks
