#include "cli/labels_file.hpp"

#include <algorithm>
#include <string_view>

#include "base/fail.hpp"
#include "base/storage.hpp"
#include "base/utf8.hpp"

namespace gradwire::cli {
namespace {

constexpr std::uint64_t max_bytes = 64 << 20;
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

std::string_view trimmed(std::string_view line) {
  constexpr std::string_view blanks = " \t";
  line.remove_prefix(std::min(line.find_first_not_of(blanks), line.size()));
  return line.substr(0, line.find_last_not_of(blanks) + 1);
}

}  // namespace

std::vector<std::string> read_labels(const std::filesystem::path& file, std::size_t classes) {
  const std::string text = storage::read_file(file, max_bytes);
  // UTF-16 is full of zeros, which UTF-8 allows.
  if (!is_utf8(text) || text.find('\0') != std::string::npos)
    fail<IoError>("{} is not UTF-8 text. Save it as that", file.string());

  std::vector<std::string> labels;
  std::string_view rest = text;
  if (rest.starts_with(byte_order_mark)) rest.remove_prefix(byte_order_mark.size());
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (const std::string_view label = trimmed(line); !label.empty()) labels.emplace_back(label);
  }
  if (labels.size() != classes) {
    fail<IoError>("{} must have a line for each of the model's {} classes, and has {}", file.string(),
                  classes, labels.size());
  }
  return labels;
}

}  // namespace gradwire::cli
