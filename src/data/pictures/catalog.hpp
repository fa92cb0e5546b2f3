#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <gradwire/pictures.hpp>

#include "data/pictures/dataset.hpp"

namespace gradwire::pictures {

/// The pictures of a folder by class, as their names tell.
struct Catalog {
  std::vector<std::string> class_names;
  /// Those to train on, class by class, and then any to evaluate on.
  PictureList pictures;
  std::int64_t training_pictures = 0;
};

/// Checks the options, and lists the folders. A job's other ranks need not `warn` too of what is left out.
Catalog make_catalog(const std::filesystem::path& folder, const PictureOptions& options, bool warn = true);

/// The datasets, without the pictures at the ascending positions `unreadable`.
PictureSplits open_catalog(Catalog catalog, std::span<const std::int64_t> unreadable,
                           const PictureOptions& options);

}  // namespace gradwire::pictures
