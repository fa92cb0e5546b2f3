#include "data/file_tree.hpp"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <optional>
#include <utility>

#include "data/litter.hpp"
#include "data/unicode.hpp"

namespace gradwire {
namespace {

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

class Walk {
 public:
  explicit Walk(const storage::Path& except) : except_(storage::identity_of(except)) {}

  void enter(const storage::Path& folder, const std::string& prefix) {
    const std::optional<std::string> identity = storage::identity_of(folder);
    if (identity && std::ranges::count(ancestors_, identity) > 0) return;
    ancestors_.push_back(identity);
    for (const auto& [name, is_folder] : storage::list_entries(folder)) {
      const storage::Path path = folder / name;
      if (is_litter(name) || (except_ && storage::identity_of(path) == except_)) continue;
      if (is_folder) {
        enter(path, prefix + name + '/');
      } else {
        files.push_back(prefix + name);
      }
    }
    ancestors_.pop_back();
  }

  std::vector<std::string> files;

 private:
  std::optional<std::string> except_;
  std::vector<std::optional<std::string>> ancestors_;
};

}  // namespace

void require_existing(const storage::Path& path) {
  if (!storage::exists(path)) fail<IoError>("cannot read {}: there is no such file or folder", path.string());
}

std::vector<std::string> files_below(const storage::Path& folder, const storage::Path& except) {
  Walk walk(except);
  walk.enter(folder, "");
  return std::move(walk.files);
}

void require_apart(std::span<const std::string> training, std::span<const std::string> validation) {
  std::map<std::string, std::string_view> held_out;
  for (const std::string& file : validation) {
    if (const auto identity = storage::identity_of(file)) held_out.emplace(*identity, file);
  }
  if (held_out.empty()) return;
  for (const std::string& file : training) {
    const auto identity = storage::identity_of(file);
    const auto twin = identity ? held_out.find(*identity) : held_out.end();
    if (twin == held_out.end()) continue;
    fail<IoError>(
        "{} is in the training set and{} in the validation set. Validate on other files, or on a fraction",
        file, twin->second == file ? "" : fmt::format(", as {},", twin->second));
  }
}

FileKind kind_of_file(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return FileKind::other;
  const std::string ending = in_lower_case(name.substr(dot + 1));
  if (is_among(ending, {"jfif", "jpe", "jpeg", "jpg", "png"})) return FileKind::picture;
  if (is_among(ending,
               {"avif", "bmp", "gif", "heic", "heif", "jp2", "jxl", "pgm", "ppm", "tif", "tiff", "webp"})) {
    return FileKind::foreign_picture;
  }
  return is_among(ending, {"bin", "npy"}) ? FileKind::tokens : FileKind::other;
}

std::string_view unpacked_name(std::string_view name) {
  const std::string lower = in_lower_case(name);
  for (const std::string_view ending : {".gz", ".bz2", ".xz", ".zst", ".zip"}) {
    if (lower.ends_with(ending)) return name.substr(0, name.size() - ending.size());
  }
  return name;
}

SetName set_named(std::string_view word) {
  const std::string lower = in_lower_case(word);
  if (is_among(lower, {"train", "training"})) return SetName::train;
  if (is_among(lower, {"val", "valid", "validation"})) return SetName::validation;
  return is_among(lower, {"test", "testing"}) ? SetName::test : SetName::none;
}

SetName set_mentioned(std::string_view path) {
  for (std::string_view rest = first_name(path); !rest.empty();) {
    const std::size_t end = std::min(rest.find_first_of("._-0123456789"), rest.size());
    if (const SetName set = set_named(rest.substr(0, end)); set != SetName::none) return set;
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return SetName::none;
}

bool mentions_validation(std::string_view path) {
  const SetName set = set_mentioned(path);
  return set == SetName::validation || set == SetName::test;
}

}  // namespace gradwire
