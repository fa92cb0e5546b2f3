#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "data/hold_out.hpp"
#include "data/pictures/catalog.hpp"

namespace gradwire {
namespace pictures {
namespace {

/// Moves a share of each class out of `train`.
PictureList take_fraction(PictureList& train, std::size_t classes, const Validation& validation) {
  std::vector<std::int64_t> sizes(classes);
  for (const std::int64_t label : train.labels) ++sizes[label];
  const std::vector<bool> held = hold_out(sizes, validation.fraction, validation.seed);
  PictureList all = std::exchange(train, {});
  PictureList test;
  for (std::size_t index = 0; index < held.size(); ++index)
    (held[index] ? test : train).add(std::move(all.files[index]), all.labels[index]);
  return test;
}

}  // namespace

PictureSplits open_catalog(Catalog catalog, std::span<const std::int64_t> unreadable,
                           const PictureOptions& options) {
  auto& [files, labels] = catalog.pictures;
  PictureList train;
  PictureList test;
  for (std::int64_t index = 0; index < std::ssize(files); ++index) {
    if (std::ranges::binary_search(unreadable, index)) continue;
    (index < catalog.training_pictures ? train : test).add(std::move(files[index]), labels[index]);
  }
  if (train.files.empty()) fail<IoError>("no training picture can be read, from {} on", files.front());
  if (test.files.empty() && std::ssize(files) > catalog.training_pictures)
    fail<IoError>("no validation picture can be read, from {} on", files[catalog.training_pictures]);
  if (options.validation.fraction > 0)
    test = take_fraction(train, catalog.class_names.size(), options.validation);

  const Preparer plain(options.settings, no_augmentation);
  PictureSplits data;
  data.train =
      std::make_shared<ListedPictures>(std::move(train), Preparer(options.settings, options.augmentation));
  if (!test.files.empty()) data.test = std::make_shared<ListedPictures>(std::move(test), plain);
  data.input = plain.shape();
  data.classes = std::ssize(catalog.class_names);
  data.class_names = std::move(catalog.class_names);
  return data;
}

}  // namespace pictures

PictureSplits open_pictures(const std::filesystem::path& folder, const PictureOptions& options) {
  pictures::Catalog catalog = pictures::make_catalog(folder, options);
  std::vector<std::int64_t> unreadable;
  if (options.skip_unreadable) unreadable = pictures::find_unreadable(catalog.pictures.files);
  return pictures::open_catalog(std::move(catalog), unreadable, options);
}

}  // namespace gradwire
