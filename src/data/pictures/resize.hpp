#pragma once

#include <cstdint>

#include <gradwire/pictures.hpp>

#include "data/order.hpp"
#include "data/pictures/decode.hpp"

namespace gradwire::pictures {

/// What becomes of one axis: `source` is cut out and stretched to `stretched` pixels, of which `kept` stay.
struct Stretch {
  Range source;
  std::int64_t stretched = 0;
  Range kept;
};

struct Resized {
  Raster memory;
  View view;
};

/// Computes only the pixels that are kept.
Resized resize(const View& picture, const Stretch& across, const Stretch& down, Interpolation interpolation);

}  // namespace gradwire::pictures
