#include "data/pictures/dataset.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "data/indices.hpp"
#include "data/pictures/framing.hpp"
#include "data/pictures/limits.hpp"
#include "data/reading.hpp"
#include "tensor/random.hpp"

namespace gradwire {
namespace pictures {
namespace {

std::vector<std::string> strings_of(std::span<const std::filesystem::path> files) {
  return {files.begin(), files.end()};
}

}  // namespace

Preparer::Preparer(const PictureSettings& settings, const Augmentation& augmentation)
    : settings_(settings), augmentation_(augmentation) {
  if (settings.size < 1 || settings.size > max_size)
    fail("a picture's size is {}, and must be from 1 to {}", settings.size, max_size);
  if (!(settings.crop_pct >= min_crop_pct && settings.crop_pct <= 1))
    fail("crop_pct is {}, and must be from {} to 1", settings.crop_pct, min_crop_pct);
  if (!(augmentation.min_area > 0 && augmentation.min_area <= 1))
    fail("min_area is {}, and must be above 0 and at most 1", augmentation.min_area);
  for (std::size_t channel = 0; channel < normalised_.size(); ++channel) {
    // In float32 and in this order, as PyTorch computes it.
    const auto mean = static_cast<float>(settings.mean[channel]);
    const auto deviation = static_cast<float>(settings.deviation[channel]);
    if (!std::isfinite(mean) || !std::isnormal(deviation) || deviation < 0) {
      fail("channel {} has the mean {} and the deviation {}. Both must be finite, and a deviation above 0",
           channel, mean, deviation);
    }
    for (int value = 0; value < 256; ++value)
      normalised_[channel][value] = (static_cast<float>(value) / 255 - mean) / deviation;
  }
}

void Preparer::prepare(const std::string& file, std::uint64_t key, float* planes) const {
  const Picture picture = decode(file);
  const View upright = picture.upright();
  const Framing framing = frame(upright.width, upright.height, settings_, augmentation_, key);
  const Resized resized = resize(upright, framing.across, framing.down, settings_.interpolation);

  const std::int64_t size = settings_.size;
  const View square = framing.mirrored ? resized.view.mirrored() : resized.view;
  for (std::int64_t y = 0; y < size; ++y) {
    float* const row = planes + y * size;
    for (std::int64_t x = 0; x < size; ++x) {
      const Pixel pixel = square.at(x, y);
      row[x] = normalised_[0][pixel.red];
      row[x + size * size] = normalised_[1][pixel.green];
      row[x + 2 * size * size] = normalised_[2][pixel.blue];
    }
  }
}

Batch ListedPictures::get(std::span<const std::int64_t> indices) const {
  require_indices_below(size(), indices);
  const std::int64_t samples = std::ssize(indices);
  const Shape one = preparer_.shape();
  const Tensor inputs = Tensor::empty({samples, one[0], one[1], one[2]}, DType::float32, Device::cpu());
  float* const planes = inputs.values().data();
  const RandomRange random = preparer_.is_random() ? next_random_range(samples) : RandomRange{};
  read_in_parallel(samples, [&](std::int64_t sample) {
    preparer_.prepare(list_.files[indices[sample]], random_word(random.key, random.first_counter + sample),
                      planes + sample * one.elements());
  });
  if (list_.labels.empty()) return {{"x", inputs}};

  const Tensor labels = Tensor::empty({samples}, DType::int64, Device::cpu());
  std::ranges::transform(indices, labels.values<std::int64_t>().begin(),
                         [&](std::int64_t index) { return list_.labels[index]; });
  return {{"x", inputs}, {"y", labels}};
}

std::vector<std::int64_t> find_unreadable(std::span<const std::string> files) {
  std::vector<std::string> errors(files.size());
  read_in_parallel(std::ssize(files), [&](std::int64_t index) {
    try {
      decode(files[index]);
    } catch (const IoError& error) {
      errors[index] = error.what();
    }
  });
  std::vector<std::int64_t> positions;
  for (std::int64_t index = 0; index < std::ssize(errors); ++index) {
    if (errors[index].empty()) continue;
    log(LogLevel::warning, "skipping a picture: {}", errors[index]);
    positions.push_back(index);
  }
  return positions;
}

}  // namespace pictures

struct PictureDataset::Impl final : pictures::ListedPictures {
  using ListedPictures::ListedPictures;
};

PictureDataset::PictureDataset(std::vector<std::filesystem::path> files, const PictureSettings& settings,
                               std::vector<std::int64_t> labels, const Augmentation& augmentation) {
  if (!labels.empty() && labels.size() != files.size())
    fail("PictureDataset: there are {} files and {} labels", files.size(), labels.size());
  impl_ = std::make_shared<Impl>(pictures::PictureList{pictures::strings_of(files), std::move(labels)},
                                 pictures::Preparer(settings, augmentation));
}

std::int64_t PictureDataset::size() const { return impl_->size(); }

Batch PictureDataset::get(std::span<const std::int64_t> indices) const { return impl_->get(indices); }

Tensor load_picture(const std::filesystem::path& file, const PictureSettings& settings) {
  const pictures::Preparer preparer(settings, pictures::no_augmentation);
  Tensor picture = Tensor::empty(preparer.shape(), DType::float32, Device::cpu());
  preparer.prepare(file, 0, picture.values().data());
  return picture;
}

std::vector<std::filesystem::path> readable_pictures(std::vector<std::filesystem::path> files) {
  // No readable file has an empty path.
  for (const std::int64_t index : pictures::find_unreadable(pictures::strings_of(files)))
    files[index].clear();
  std::erase(files, std::filesystem::path{});
  return files;
}

}  // namespace gradwire
