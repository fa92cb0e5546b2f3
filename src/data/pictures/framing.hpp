#pragma once

// Which part of a picture a model sees.

#include <cstdint>

#include <gradwire/pictures.hpp>

#include "data/pictures/resize.hpp"

namespace gradwire::pictures {

struct Framing {
  Stretch across;
  Stretch down;
  bool mirrored = false;
};

/// Whatever is random follows from `key`.
Framing frame(std::int64_t width, std::int64_t height, const PictureSettings& settings,
              const Augmentation& augmentation, std::uint64_t key);

}  // namespace gradwire::pictures
