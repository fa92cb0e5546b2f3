#include <cstring>

#include "kernels/cuda/each.cuh"

namespace gradwire::kernels::cuda {
namespace {

struct CheckElements {
  __device__ void operator()(Index i) const {
    with_type(check.dtype, [&](auto value) {
      value = static_cast<const decltype(value)*>(check.x)[i];
      if (check.requirement.admits(value) || atomicCAS(&check.objection->filed, 0U, 1U) != 0) return;
      std::uint64_t bits = 0;
      memcpy(&bits, &value, sizeof value);
      check.objection->dtype = check.dtype;
      check.objection->bits = bits;
      check.objection->requirement = check.requirement;
    });
  }

  Check check;
};

}  // namespace

void run(const Check& check, const Site& site) { for_each_single(check.count, CheckElements{check}, site); }

}  // namespace gradwire::kernels::cuda
