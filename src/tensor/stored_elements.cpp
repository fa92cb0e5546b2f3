#include <gradwire/binding/stored_elements.hpp>

#include "tensor/impl.hpp"

namespace gradwire {

StoredElements stored_elements(const Tensor& x) {
  const kernels::Strides strides = strides_of(x, x.shape());
  StoredElements stored{.first = {impl_of(x).storage->memory, data_of<void>(x)},
                        .strides = {strides.begin(), strides.begin() + x.shape().axes()}};
  // Kernels give an axis of extent 1 the stride 0, from which other libraries would infer a broadcast.
  for (int axis = x.shape().axes() - 1; axis >= 0; --axis) {
    if (x.shape()[axis] != 1) continue;
    const bool is_last = axis == x.shape().axes() - 1;
    stored.strides[axis] = is_last ? 1 : stored.strides[axis + 1] * x.shape()[axis + 1];
  }
  return stored;
}

}  // namespace gradwire
