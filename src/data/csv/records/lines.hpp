#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/storage.hpp"
#include "data/csv/records/decoder.hpp"
#include "data/line_ends.hpp"

namespace gradwire::csv {

/// Of a line, and of a row with all its lines.
inline constexpr std::size_t max_row_bytes = std::size_t{4} << 20U;

/// The lines of a file as sound UTF-8, whether they end in LF, CRLF or CR. Throws IoError.
class Lines {
 public:
  /// The start of a line.
  struct Position {
    std::uint64_t offset = 0;
    std::int64_t lines_before = 0;
  };

  Lines(storage::Path file, const std::string& encoding);

  /// Without its line end or a byte order mark, and nothing at the end. It lasts until the next call.
  std::optional<std::string_view> next();

  /// Of the line that `next` has returned, counted from one.
  [[nodiscard]] std::int64_t number() const { return next_.lines_before; }
  /// The number of the latest line that `is_beyond_latin`, or zero.
  [[nodiscard]] std::int64_t last_beyond_latin() const { return last_beyond_latin_; }

  [[nodiscard]] Position position() const { return next_; }
  /// While it is on, all that is read stays in memory for `return_to`.
  void remember(bool on) { remembering_ = on; }
  void return_to(Position position) { next_ = position; }

  [[nodiscard]] const storage::Path& file() const { return file_; }

  template <class Kind = IoError, class... Args>
  [[noreturn]] void fail_at(std::int64_t line, fmt::format_string<Args...> format, Args&&... args) const {
    fail<Kind>("{}:{}: {}", file_.string(), line, fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  [[nodiscard]] std::string_view unread() const;
  bool refill();
  void check(std::string_view line) const;

  storage::Path file_;
  Decoder decoder_;
  LineEnds line_ends_;
  /// The text from offset `begin_` to `end_`, in which all lines end in LF.
  std::vector<char> buffer_;
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
  /// From here to `end_` all is ASCII, and needs no check.
  std::uint64_t plain_from_ = 0;
  Position next_;
  bool remembering_ = false;
  std::int64_t last_beyond_latin_ = 0;
};

}  // namespace gradwire::csv
