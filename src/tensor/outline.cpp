#include "tensor/outline.hpp"

#include <utility>

#include "tensor/impl.hpp"

namespace gradwire {
namespace {

thread_local bool outlining = false;

}  // namespace

Tensor outline(const Shape& shape, DType dtype) {
  return make_tensor_at({nullptr, Device::cpu()}, shape, dtype);
}

void fill_in(const Tensor& outline, const Tensor& values) {
  impl_of(outline).storage->memory = {impl_of(values).storage->memory, data_of<std::byte>(values)};
}

Outlining::Outlining() : was_on_(std::exchange(outlining, true)) {}
Outlining::~Outlining() { outlining = was_on_; }

bool Outlining::is_on() { return outlining; }

}  // namespace gradwire
