#include "data/file_tree.hpp"

#include <algorithm>
#include <initializer_list>
#include <system_error>

namespace gradwire {
namespace {

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_litter(const std::string& name) {
  return name.starts_with('.') || name.ends_with('~') ||
         is_among(in_lower_case(name), {"__macosx", "@eadir", "desktop.ini", "thumbs.db"});
}

class Walk {
 public:
  void enter(const storage::Path& folder, const std::string& prefix) {
    const auto is_this_one = [&](const storage::Path& other) {
      std::error_code ignored;  // listing it reports the cause
      return std::filesystem::equivalent(folder, other, ignored);
    };
    if (std::ranges::any_of(ancestors_, is_this_one)) return;
    ancestors_.push_back(folder);
    for (const std::string& name : storage::list_folder(folder)) {
      if (is_litter(name)) continue;
      if (const storage::Path path = folder / name; storage::is_folder(path)) {
        enter(path, prefix + name + '/');
      } else {
        files.push_back(prefix + name);
      }
    }
    ancestors_.pop_back();
  }

  std::vector<std::string> files;

 private:
  std::vector<storage::Path> ancestors_;
};

}  // namespace

std::string in_lower_case(std::string name) {
  for (char& letter : name) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return name;
}

std::vector<std::string> files_below(const storage::Path& folder) {
  Walk walk;
  walk.enter(folder, "");
  return std::move(walk.files);
}

FileKind kind_of_file(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return FileKind::other;
  const std::string ending = in_lower_case(std::string(name.substr(dot + 1)));
  if (is_among(ending, {"jfif", "jpe", "jpeg", "jpg", "png"})) return FileKind::picture;
  if (is_among(ending,
               {"avif", "bmp", "gif", "heic", "heif", "jp2", "jxl", "pgm", "ppm", "tif", "tiff", "webp"})) {
    return FileKind::foreign_picture;
  }
  return is_among(ending, {"bin", "npy"}) ? FileKind::tokens : FileKind::other;
}

SetName set_named(std::string_view word) {
  const std::string lower = in_lower_case(std::string(word));
  if (is_among(lower, {"train", "training"})) return SetName::train;
  if (is_among(lower, {"val", "valid", "validation"})) return SetName::validation;
  return is_among(lower, {"test", "testing"}) ? SetName::test : SetName::none;
}

}  // namespace gradwire
