#pragma once

// The JSON lines of `gradwire predict`, each with its line end. Bytes that are not UTF-8 become U+FFFD.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/columns.hpp>

namespace gradwire::cli {

/// What a line is about.
struct Place {
  std::string_view file;
  /// Of an array, from zero.
  std::optional<std::int64_t> row;
  /// Of a CSV file, from one.
  std::optional<std::int64_t> line;
};

/// Collects lines. It throws for a model's output that is not finite.
class LineWriter {
 public:
  /// Without `labels`, a class is named by its index.
  LineWriter(std::int64_t top_k, std::span<const std::string> labels);

  /// The likeliest classes, and of equal ones the first.
  void add_classes(const Place& place, std::span<const float> logits);

  /// In the label's own units.
  void add_value(const Place& place, float standardised, const Column& label);

  void add_error(const Place& place, const std::string& error);

  /// The lines since the last call.
  [[nodiscard]] std::string take();

 private:
  void start_line(const Place& place);

  std::int64_t top_k_;
  std::vector<std::string> quoted_labels_;
  /// The latest one. One CSV file may give millions of lines.
  std::string file_;
  std::string quoted_file_ = R"("")";
  std::vector<std::size_t> order_;
  std::string lines_;
};

/// Whether a text starts with one of those lines, which may be cut short.
bool starts_like_a_line(std::string_view text);

}  // namespace gradwire::cli
