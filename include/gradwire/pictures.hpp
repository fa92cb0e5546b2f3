#pragma once

// JPEG and PNG files as a model's input. docs/pictures.md has the formats, the layouts and the limits.

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <gradwire/data.hpp>
#include <gradwire/export.hpp>
#include <gradwire/splits.hpp>

namespace gradwire {

class Communicator;

/// How a picture is resized. Both are antialiased, and give Pillow's pixels.
enum class Interpolation : std::uint8_t { bicubic, bilinear };

/// How a picture becomes float32 [3, size, size], as in timm's `pretrained_cfg`. The defaults are ImageNet's.
struct PictureSettings {
  std::int64_t size = 224;
  /// The shorter side is resized to floor(size / crop_pct), and the centre is cut out. At most 1.
  double crop_pct = 0.875;
  Interpolation interpolation = Interpolation::bicubic;
  /// Red, green and blue each become (value / 255 - mean) / deviation.
  std::array<double, 3> mean{0.485, 0.456, 0.406};
  std::array<double, 3> deviation{0.229, 0.224, 0.225};
};

/// One picture, upright, as float32 [3, size, size] on the CPU. Throws IoError, which names the file and the
/// cause.
GRADWIRE_API Tensor load_picture(const std::filesystem::path& file, const PictureSettings& settings = {});

/// The files named like JPEG or PNG in a folder and all below it, in the order of their paths and without
/// hidden ones. There may be none. A path to a file gives that file, whatever its name.
GRADWIRE_API std::vector<std::filesystem::path> list_pictures(const std::filesystem::path& path);

/// Decodes each file, and leaves out with a warning those that `load_picture` would refuse.
GRADWIRE_API std::vector<std::filesystem::path> readable_pictures(std::vector<std::filesystem::path> files);

/// What varies in a training picture, by the Trainer's seed, the step and the sample.
struct Augmentation {
  /// Resizes a random part of the picture, where evaluation takes the centre.
  bool crop = true;
  /// Mirrors half of the pictures.
  bool flip = true;
  /// The least share of the picture's area that a random part covers.
  double min_area = 0.08;
};

/// Pictures that are decoded when they are asked for: on as many threads as the Trainer has, or elsewhere as
/// `set_threads` allows. Batches have "x", float32 [samples, 3, size, size], and with labels "y", int64.
class GRADWIRE_API PictureDataset final : public Dataset {
 public:
  /// There is a label for each file, or none at all.
  explicit PictureDataset(std::vector<std::filesystem::path> files, const PictureSettings& settings = {},
                          std::vector<std::int64_t> labels = {},
                          const Augmentation& augmentation = {.crop = false, .flip = false});

  [[nodiscard]] std::int64_t size() const override;

  /// Throws IoError for the first of these pictures that cannot be read.
  [[nodiscard]] Batch get(std::span<const std::int64_t> indices) const override;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// How `open_pictures` reads a folder.
struct PictureOptions {
  PictureSettings settings;
  /// For the training set.
  Augmentation augmentation;
  /// A folder's classes are matched by name. A fraction is taken from each class.
  Validation validation;
  /// Decodes every file at the start, and leaves out with a warning those that cannot be read. Otherwise such
  /// a file is an error at the step that needs it.
  bool skip_unreadable = false;
};

/// Pictures by class. `preprocessing` is not used: the options' settings take its place.
struct PictureSplits : DataSplits {
  /// The training set's subfolders, sorted. A label is an index into them.
  std::vector<std::string> class_names;
};

/// Lists a folder that has a subfolder of pictures for each class, or that has such folders named train and,
/// optionally, val or test. Throws IoError.
GRADWIRE_API PictureSplits open_pictures(const std::filesystem::path& folder,
                                         const PictureOptions& options = {});

/// The same, called by all ranks together. They share the work of `skip_unreadable`, so that a job decodes
/// each file once and names it once. An error on one rank ends the call on all.
GRADWIRE_API PictureSplits open_pictures(Communicator& world, const std::filesystem::path& folder,
                                         const PictureOptions& options = {});

}  // namespace gradwire
