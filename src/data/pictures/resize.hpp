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

/// Computes only the pixels that are kept. They are the corner of the result, whose rows may be longer.
Raster resize(const View& picture, const Stretch& across, const Stretch& down, Interpolation interpolation);

}  // namespace gradwire::pictures
