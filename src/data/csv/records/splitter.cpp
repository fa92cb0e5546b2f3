#include "data/csv/records/splitter.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "data/byte_positions.hpp"
#include "data/phrases.hpp"
#include "data/unicode.hpp"

namespace gradwire::csv {
namespace {

std::string_view field_of(const char* begin, const char* end) {
  const std::string_view field(begin, end - begin);
  return may_need_trimming(field) ? trimmed(field) : field;
}

/// The same where `end` may be read. It takes no branch for an empty field, since gaps come at random.
std::string_view field_before_delimiter(const char* begin, const char* end) {
  const std::string_view field(begin, end - begin);
  const auto last = static_cast<signed char>(*(end - static_cast<int>(begin != end)));
  return std::min(static_cast<signed char>(*begin), last) <= ' ' ? field_of(begin, end) : field;
}

template <class T>
void grow_to(std::vector<T>& elements, std::size_t size) {
  if (elements.size() < size) elements.resize(size);
}

}  // namespace

Fields without_padding(Fields fields) {
  while (!fields.empty() && fields.back().empty()) fields = fields.first(fields.size() - 1);
  return fields;
}

Splitter::Splitter(Lines& lines, char delimiter) : lines_(lines), delimiter_(delimiter) {
  csv_init(&parser_, CSV_STRICT);
  csv_set_delim(&parser_, delimiter);
  csv_set_blk_size(&parser_, std::size_t{64} << 10U);
}

Splitter::~Splitter() { csv_free(&parser_); }

bool Splitter::advance() {
  const std::optional<std::string_view> line = lines_.next();
  if (!line) return false;
  line_ = lines_.number();
  // Most lines have no quotes, and libcsv, which copies byte by byte, would take several times as long.
  if (line->find('"') == std::string_view::npos) {
    split_plain(*line);
  } else {
    split_quoted(*line);
  }
  if (count_ > max_columns)
    lines_.fail_at<Unsplittable>(line_, "the row has more than the limit of {} fields", max_columns);
  if (lines_.last_beyond_latin() >= line_) compose();
  return true;
}

void Splitter::split_plain(std::string_view line) {
  grow_to(fields_, std::min(line.size(), max_columns) + 1);
  std::string_view* const fields = fields_.data();
  std::size_t count = 0;
  const char* begin = line.data();
  for_each_position(line, delimiter_, [&](std::size_t position) {
    if (count < max_columns) fields[count++] = field_before_delimiter(begin, line.data() + position);
    begin = line.data() + position + 1;
  });
  fields[count] = field_of(begin, line.data() + line.size());
  count_ = count + 1;
}

void Splitter::split_quoted(std::string_view line) {
  csv_fini(&parser_, nullptr, nullptr, nullptr);  // forgets a row that has failed
  count_ = 0;
  row_ended_ = false;
  grow_to(field_ends_, 1);
  for (std::size_t bytes = line.size() + 1;; bytes += line.size() + 1) {
    if (bytes > max_row_bytes + 1) {
      lines_.fail_at<Unsplittable>(
          line_, "a quote opens in this row and is not closed within the limit of {} bytes", max_row_bytes);
    }
    grow_to(unquoted_, bytes);
    grow_to(field_ends_, std::min(bytes, max_columns + 1) + 1);
    feed(line);
    feed("\n");
    if (row_ended_) break;
    const std::optional<std::string_view> more = lines_.next();
    if (!more) lines_.fail_at<Unsplittable>(line_, "a quote opens in this row and is never closed");
    line = *more;
  }
  grow_to(fields_, count_);
  for (std::size_t index = 0; index < count_; ++index)
    fields_[index] =
        field_of(unquoted_.data() + field_ends_[index], unquoted_.data() + field_ends_[index + 1]);
}

void Splitter::feed(std::string_view text) {
  const auto on_field = [](void* field, std::size_t size, void* splitter) {
    Splitter& self = *static_cast<Splitter*>(splitter);
    if (self.count_ > max_columns) return;
    const std::uint32_t begin = self.field_ends_[self.count_];
    std::memcpy(self.unquoted_.data() + begin, field, size);
    self.field_ends_[++self.count_] = begin + size;
  };
  const auto on_row = [](int /*end*/, void* splitter) {
    static_cast<Splitter*>(splitter)->row_ended_ = true;
  };
  while (true) {
    text.remove_prefix(csv_parse(&parser_, text.data(), text.size(), on_field, on_row, this));
    if (text.empty()) return;
    if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
    if (parser_.quoted != 0) {
      lines_.fail_at<Unsplittable>(
          line_,
          "field {} begins with a quote, and goes on after the next one{}, with {}. Inside quotes, a quote "
          "must be written twice. If {} is not the delimiter, pass --delimiter",
          count_ + 1, lines_.number() == line_ ? "" : fmt::format(" on line {}", lines_.number()),
          in_quotes(text), in_quotes({&delimiter_, 1}));
    }
    // Within a field that did not begin with one, as in 5" disk, a quote is a letter like any other.
    csv_set_opts(&parser_, 0);
    text.remove_prefix(csv_parse(&parser_, text.data(), 1, on_field, on_row, this));
    csv_set_opts(&parser_, CSV_STRICT);
  }
}

void Splitter::compose() {
  composed_.clear();
  composed_.reserve(count_);  // so that none moves
  for (std::string_view& field : std::span{fields_}.first(count_)) {
    if (may_need_composing(field)) field = composed_.emplace_back(composed(field));
  }
}

}  // namespace gradwire::csv
