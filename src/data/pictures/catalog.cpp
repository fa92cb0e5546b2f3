// From the names of folders to sets and classes.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "data/file_tree.hpp"
#include "data/hold_out.hpp"
#include "data/pictures/catalog.hpp"

namespace gradwire {
namespace pictures {
namespace {

/// Paths from some folder.
using Files = std::vector<std::string>;

/// The pictures in a folder, and those below each of its subfolders.
struct Shelf {
  Shelf(storage::Path path, Files pictures) : folder(std::move(path)) {
    for (std::string& file : pictures) {
      const std::string name(first_name(file));
      if (name == file) {
        loose.push_back(std::move(file));
      } else {
        subfolders[name].push_back(file.substr(name.size() + 1));
      }
    }
  }

  /// Removes the subfolders of this name that hold classes, and returns the first. One that is mostly loose
  /// pictures stays: it may be the class of trains.
  std::optional<Shelf> take_set(SetName set) {
    std::optional<Shelf> first;
    std::erase_if(subfolders, [&](const auto& subfolder) {
      const auto& [name, files] = subfolder;
      const auto is_loose = [](const std::string& file) { return first_name(file) == file; };
      if (set_named(name) != set || 2 * std::ranges::count_if(files, is_loose) >= std::ssize(files))
        return false;
      if (!first) first.emplace(folder / name, files);
      return true;
    });
    return first;
  }

  storage::Path folder;
  Files loose;
  std::map<std::string, Files> subfolders;
};

/// The names of the folders that these paths start with.
std::set<std::string_view> folders_among(const Files& files) {
  std::set<std::string_view> names;
  for (const std::string& file : files) {
    if (first_name(file) != file) names.insert(first_name(file));
  }
  return names;
}

/// Of layouts in which the subfolders are probably not the classes that were meant.
void warn_of_odd_classes(const Shelf& shelf) {
  const auto& [first, first_files] = *shelf.subfolders.begin();
  const std::set<std::string_view> inner = folders_among(first_files);
  const auto has_the_same = [&](const auto& subfolder) { return folders_among(subfolder.second) == inner; };
  if (shelf.subfolders.size() > 1 && !inner.empty() && std::ranges::all_of(shelf.subfolders, has_the_same)) {
    log(LogLevel::warning,
        "the classes are the folders in {}, such as \"{}\", and all have the same subfolders, such as "
        "\"{}\". If those are the classes, the data is a folder further in",
        shelf.folder.string(), first, *inner.begin());
  }
  for (const auto& [name, files] : shelf.subfolders) {
    if (!mentions_validation(name)) continue;
    log(LogLevel::warning, "{} is named like a validation set, and is trained on as a class",
        (shelf.folder / name).string());
    break;
  }
}

class Lister {
 public:
  explicit Lister(bool warn) : warn_(warn) {}

  [[nodiscard]] Files pictures_below(const storage::Path& folder, const storage::Path& except = {}) const {
    if (storage::exists(folder) && !storage::is_folder(folder))
      fail<IoError>("{} is a file: expected a folder with a subfolder of pictures for each class",
                    folder.string());
    Files files = files_below(folder, except);
    const auto foreign = std::ranges::find(files, FileKind::foreign_picture, kind_of_file);
    if (foreign != files.end()) {
      leave_out(std::ranges::count(files, FileKind::foreign_picture, kind_of_file), folder / *foreign,
                "only JPEG and PNG are read");
    }
    std::erase_if(files, [](const std::string& file) { return kind_of_file(file) != FileKind::picture; });
    return files;
  }

  Catalog list(const storage::Path& folder, const Validation& validation) {
    Shelf top(folder, pictures_below(folder, validation.path));
    const std::optional<Shelf> train = top.take_set(SetName::train);
    const std::optional<Shelf> val = top.take_set(SetName::validation);
    const std::optional<Shelf> test = top.take_set(SetName::test);
    if (train) {
      for (const auto& [name, files] : top.subfolders)
        leave_out(std::ssize(files), folder / name / files[0], "they are in no class of a set");
    }

    const Shelf& classes = train ? *train : top;
    for (const auto& [name, files] : classes.subfolders) catalog_.class_names.push_back(name);
    const auto names_a_set = [](const std::string& name) { return set_named(name) != SetName::none; };
    if (!classes.subfolders.empty() && std::ranges::all_of(catalog_.class_names, names_a_set))
      refuse_without_classes(classes.folder / catalog_.class_names.back());
    add(classes);
    if (warn_) warn_of_odd_classes(classes);
    catalog_.training_pictures = std::ssize(catalog_.pictures.files);

    if (!validation.path.empty()) {
      add(Shelf(validation.path, pictures_below(validation.path)));
    } else if (validation.fraction == 0 && (val || test)) {
      add(val ? *val : *test);
    }
    const std::span<const std::string> files = catalog_.pictures.files;
    require_apart(files.first(catalog_.training_pictures), files.subspan(catalog_.training_pictures));
    return std::move(catalog_);
  }

 private:
  void add(const Shelf& shelf) {
    if (shelf.subfolders.empty()) refuse_without_classes(shelf.folder);
    if (!shelf.loose.empty())
      leave_out(std::ssize(shelf.loose), shelf.folder / shelf.loose[0], "they are in no class's subfolder");
    const std::vector<std::string>& known = catalog_.class_names;
    for (const auto& [name, files] : shelf.subfolders) {
      const storage::Path subfolder = shelf.folder / name;
      const auto label = std::ranges::lower_bound(known, name);
      if (label == known.end() || *label != name) {
        fail<IoError>("{}: the training set has no class \"{}\"; its {} go from \"{}\" to \"{}\"",
                      subfolder.string(), name, known.size(), known.front(), known.back());
      }
      for (const std::string& file : files)
        catalog_.pictures.add(subfolder.string() + '/' + file, label - known.begin());
    }
  }

  [[noreturn]] static void refuse_without_classes(const storage::Path& folder) {
    fail<IoError>("{} has no classes: expected a subfolder of JPEG or PNG files for each, such as {}",
                  folder.string(), (folder / "cat/1.jpg").string());
  }

  void leave_out(std::int64_t count, const storage::Path& example, std::string_view why) const {
    if (warn_)
      log(LogLevel::warning, "leaving out {} of the pictures, such as {}: {}", count, example.string(), why);
  }

  bool warn_;
  Catalog catalog_;
};

}  // namespace

Catalog make_catalog(const std::filesystem::path& folder, const PictureOptions& options, bool warn) {
  check_validation("open_pictures", options.validation);
  [[maybe_unused]] const Preparer checked(options.settings, options.augmentation);
  return Lister(warn).list(folder, options.validation);
}

}  // namespace pictures

std::vector<std::filesystem::path> list_pictures(const std::filesystem::path& path) {
  require_existing(path);
  if (!storage::is_folder(path)) return {path};
  std::vector<std::filesystem::path> files;
  for (const std::string& file : pictures::Lister(true).pictures_below(path)) files.push_back(path / file);
  return files;
}

}  // namespace gradwire
