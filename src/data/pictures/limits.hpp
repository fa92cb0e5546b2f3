#pragma once

// Of `PictureSettings`, in a program and in a model folder alike.

#include <cstdint>

namespace gradwire::pictures {

inline constexpr std::int64_t max_size = 4096;
inline constexpr double min_crop_pct = 0.01;

}  // namespace gradwire::pictures
