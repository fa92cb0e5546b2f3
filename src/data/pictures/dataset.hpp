#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <gradwire/pictures.hpp>

namespace gradwire::pictures {

inline constexpr Augmentation no_augmentation{.crop = false, .flip = false};

/// Files, and a label for each or for none.
struct PictureList {
  std::vector<std::string> files;
  std::vector<std::int64_t> labels;

  void add(std::string file, std::int64_t label) {
    files.push_back(std::move(file));
    labels.push_back(label);
  }
};

/// Turns a file into a model's input.
class Preparer {
 public:
  /// Throws if a setting cannot be used.
  Preparer(const PictureSettings& settings, const Augmentation& augmentation);

  [[nodiscard]] Shape shape() const { return {3, settings_.size, settings_.size}; }
  [[nodiscard]] bool is_random() const { return augmentation_.crop || augmentation_.flip; }

  /// Whatever is random follows from `key`.
  void prepare(const std::string& file, std::uint64_t key, float* planes) const;

 private:
  PictureSettings settings_;
  Augmentation augmentation_;
  /// What each value of each channel becomes.
  std::array<std::array<float, 256>, 3> normalised_{};
};

/// A PictureDataset whose files need not pass through `std::filesystem::path`.
class ListedPictures : public Dataset {
 public:
  ListedPictures(PictureList list, const Preparer& preparer) : list_(std::move(list)), preparer_(preparer) {}

  [[nodiscard]] std::int64_t size() const override { return std::ssize(list_.files); }
  [[nodiscard]] Batch get(std::span<const std::int64_t> indices) const override;

 private:
  PictureList list_;
  Preparer preparer_;
};

/// Decodes the files, warns of each that fails, and returns their positions.
std::vector<std::int64_t> find_unreadable(std::span<const std::string> files);

}  // namespace gradwire::pictures
