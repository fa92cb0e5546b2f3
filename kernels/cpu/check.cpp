#include <algorithm>
#include <cstring>

#include "base/dtype.hpp"
#include "kernels/cpu/backend.hpp"

namespace gradwire::kernels::cpu {

void run(const Check& check) {
  visit_dtype(check.dtype, [&]<class T>() {
    const std::span values(static_cast<const T*>(check.x), static_cast<std::size_t>(check.count));
    const auto bad =
        std::ranges::find_if_not(values, [&](T value) { return check.requirement.admits(value); });
    if (bad == values.end() || check.objection->filed != 0) return;
    *check.objection = {.filed = 1, .dtype = check.dtype, .requirement = check.requirement};
    std::memcpy(&check.objection->bits, &*bad, sizeof(T));
  });
}

}  // namespace gradwire::kernels::cpu
