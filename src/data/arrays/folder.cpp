#include "data/arrays/folder.hpp"

#include <string>
#include <vector>

#include <gradwire/arrays.hpp>
#include <gradwire/data.hpp>

#include "base/fail.hpp"
#include "base/storage.hpp"
#include "data/arrays/idx.hpp"
#include "data/unicode.hpp"

namespace gradwire {
namespace {

/// The names that one file may have, in lower case. The first is the usual one.
using Spellings = std::vector<std::string>;

struct SplitNames {
  Spellings inputs;
  Spellings targets;
};

SplitNames idx_names(std::initializer_list<const char*> splits) {
  SplitNames names;
  for (const char* split : splits) {
    for (const char* suffix : {"", ".gz"}) {
      for (const char separator : {'-', '.'}) {
        names.inputs.push_back(fmt::format("{}-images{}idx3-ubyte{}", split, separator, suffix));
        names.targets.push_back(fmt::format("{}-labels{}idx1-ubyte{}", split, separator, suffix));
      }
    }
  }
  return names;
}

SplitNames npy_names(const std::string& split) {
  return {{"x_" + split + ".npy", split + "_x.npy", split + "_images.npy"},
          {"y_" + split + ".npy", split + "_y.npy", split + "_labels.npy"}};
}

class Listing {
 public:
  explicit Listing(const std::filesystem::path& folder)
      : folder_(folder), names_(storage::list_folder(folder)) {}

  /// Nothing if neither file is there. One without the other is an error.
  [[nodiscard]] std::optional<SplitFiles> find(const SplitNames& names) const {
    const std::string inputs = find(names.inputs);
    const std::string targets = find(names.targets);
    if (inputs.empty() && targets.empty()) return std::nullopt;
    if (inputs.empty() || targets.empty()) {
      fail<IoError>("{} has {} but no {}", folder_.string(), inputs + targets,
                    inputs.empty() ? names.inputs[0] : names.targets[0]);
    }
    return SplitFiles{folder_ / inputs, folder_ / targets};
  }

  [[nodiscard]] bool has_either(const SplitNames& names) const {
    return !find(names.inputs).empty() || !find(names.targets).empty();
  }

 private:
  [[nodiscard]] std::string find(const Spellings& spellings) const {
    for (const std::string& spelling : spellings) {
      for (const std::string& name : names_) {
        if (in_lower_case(name) == spelling) return name;
      }
    }
    return {};
  }

  std::filesystem::path folder_;
  std::vector<std::string> names_;
};

}  // namespace

bool has_data_files(const std::filesystem::path& folder) {
  const Listing listing(folder);
  return listing.has_either(idx_names({"train", "t10k", "test"})) || listing.has_either(npy_names("train")) ||
         listing.has_either(npy_names("test"));
}

DataFolder find_validation_files(const std::filesystem::path& folder) {
  const Listing listing(folder);
  if (const auto idx = listing.find(idx_names({"t10k", "test"}))) return {load_idx, *idx};
  if (const auto npy = listing.find(npy_names("test"))) return {load_npy, *npy};
  if (!has_data_files(folder)) {
    fail<IoError>(
        "{} has no validation set: expected t10k-images-idx3-ubyte and t10k-labels-idx1-ubyte, gzipped or "
        "not, or x_test.npy and y_test.npy",
        folder.string());
  }
  return find_data_files(folder);
}

DataFolder find_data_files(const std::filesystem::path& folder) {
  const Listing listing(folder);
  const std::optional<SplitFiles> idx = listing.find(idx_names({"train"}));
  const std::optional<SplitFiles> npy = listing.find(npy_names("train"));
  if (idx && npy) {
    fail<IoError>("{} has two training sets, {} and {}; move one to another folder", folder.string(),
                  idx->inputs.filename().string(), npy->inputs.filename().string());
  }
  if (idx) return {load_idx, *idx, listing.find(idx_names({"t10k", "test"}))};
  if (npy) return {load_npy, *npy, listing.find(npy_names("test"))};
  fail<IoError>(
      "{} has no training set: expected train-images-idx3-ubyte and train-labels-idx1-ubyte, gzipped or not, "
      "or x_train.npy and y_train.npy",
      folder.string());
}

}  // namespace gradwire
