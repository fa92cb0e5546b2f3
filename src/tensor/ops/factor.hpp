#pragma once

#include "tensor/impl.hpp"

namespace gradwire {

/// Whether this thread's products on a device take `Factor<BFloat16>`.
bool multiplies_in_bf16(Device device);

/// A tensor's elements as a product multiplies them, in the order in which they are stored: the floats
/// themselves, or a rounded copy. It has no history, so a backward function may keep it.
template <class T>
class Factor {
 public:
  explicit Factor(const Tensor& x);

  [[nodiscard]] const T* data() const { return data_of<T>(elements_); }

 private:
  Tensor elements_;
};

template <>
Factor<float>::Factor(const Tensor& x);
template <>
Factor<BFloat16>::Factor(const Tensor& x);

}  // namespace gradwire
