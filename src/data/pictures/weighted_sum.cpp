#include "data/pictures/weighted_sum.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "data/pictures/weighted_sum.cpp"
#include <hwy/foreach_target.h>  // compiles this file once for each instruction set
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gradwire::pictures::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void add_rows(const std::uint8_t* rows, std::size_t row_bytes, std::span<const std::int32_t> weights,
              std::uint8_t* sum) {
  const hn::CappedTag<std::int32_t, block_pixels> wide;
  const hn::Rebind<std::uint8_t, decltype(wide)> narrow;
  const std::size_t lanes = hn::Lanes(wide);
  for (std::size_t at = 0; at < row_bytes; at += 2 * lanes) {
    auto first = hn::Set(wide, 1 << (weight_bits - 1));
    auto second = first;
    const std::uint8_t* row = rows + at;
    for (std::size_t tap = 0; tap < weights.size(); ++tap) {
      const auto weight = hn::Set(wide, weights[tap]);
      first += hn::PromoteTo(wide, hn::LoadU(narrow, row + tap * row_bytes)) * weight;
      second += hn::PromoteTo(wide, hn::LoadU(narrow, row + tap * row_bytes + lanes)) * weight;
    }
    hn::StoreU(hn::DemoteTo(narrow, hn::ShiftRight<weight_bits>(first)), narrow, sum + at);
    hn::StoreU(hn::DemoteTo(narrow, hn::ShiftRight<weight_bits>(second)), narrow, sum + at + lanes);
  }
}

}  // namespace gradwire::pictures::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::pictures {

HWY_EXPORT(add_rows);

void weighted_sum(const Pixel* rows, std::int64_t width, std::span<const std::int32_t> weights, Pixel* sum) {
  const auto add = HWY_DYNAMIC_DISPATCH(add_rows);
  add(reinterpret_cast<const std::uint8_t*>(rows), width * sizeof(Pixel), weights,
      reinterpret_cast<std::uint8_t*>(sum));
}

}  // namespace gradwire::pictures
#endif
