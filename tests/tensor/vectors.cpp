// The kernels pick the widest vectors that the processor has. With GW_TEST_NARROW_VECTORS set they get the
// next width down, so that the suite also covers the code that other processors run.

#include <hwy/targets.h>

#include <cstdlib>

namespace {

[[maybe_unused]] const bool narrowed = [] {
  if (std::getenv("GW_TEST_NARROW_VECTORS") == nullptr) return false;
  const bool has_avx512 = (hwy::SupportedTargets() & HWY_AVX3) != 0;
  hwy::DisableTargets(has_avx512 ? HWY_AVX3 : HWY_AVX2 | HWY_NEON);
  return true;
}();

}  // namespace
