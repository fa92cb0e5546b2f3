#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include <gradwire/tensor.hpp>

#include "base/dtype.hpp"
#include "base/gpu.hpp"
#include "tensor/backward.hpp"
#include "tensor/checks.hpp"
#include "tensor/outline.hpp"
#include "tensor/random.hpp"
#include "tensor/tape.hpp"

namespace gradwire {

Tensor Tensor::empty(const Shape& shape, DType dtype, Device device) {
  return make_tensor(device, shape, Layout::row_major, dtype);
}

Tensor Tensor::zeros(const Shape& shape, DType dtype, Device device) {
  if (Outlining::is_on()) return outline(shape, dtype);
  Tensor tensor = empty(shape, dtype, device);
  fill(tensor);
  return tensor;
}

Tensor Tensor::full(const Shape& shape, float value, Device device) {
  if (Outlining::is_on()) return outline(shape);
  Tensor tensor = make_tensor(device, shape);
  fill(tensor, std::bit_cast<std::uint64_t>(std::array{value, value}));
  return tensor;
}

Tensor Tensor::uniform(const Shape& shape, float low, float high, Device device) {
  if (Outlining::is_on()) return outline(shape);
  if (!(low <= high) || !std::isfinite(high - low))
    fail("uniform: {} to {} is not a finite range", low, high);
  const Tensor tensor = make_tensor(Device::cpu(), shape);
  auto [key, counter] = next_random_range(shape.elements());
  for (float& value : tensor.values())
    value = low + (high - low) * unit_interval(random_word(key, counter++));
  return tensor.to(device);
}

Tensor Tensor::normal(const Shape& shape, float mean, float deviation, Device device) {
  if (Outlining::is_on()) return outline(shape);
  if (!(deviation >= 0)) fail("normal: the deviation {} is negative", deviation);
  const Tensor tensor = make_tensor(Device::cpu(), shape);
  auto [key, counter] = next_random_range(shape.elements());
  for (float& value : tensor.values()) {
    // Box and Muller's transform, with the word's two halves.
    const std::uint64_t word = random_word(key, counter++);
    const float radius = std::sqrt(-2 * std::log(1 - unit_interval(word)));
    value = mean + deviation * radius * std::cos(2 * std::numbers::pi_v<float> * unit_interval(word << 32U));
  }
  return tensor.to(device);
}

Tensor Tensor::borrow_elements(Device device, const void* data, std::size_t count, DType dtype,
                               const Shape& shape, std::shared_ptr<const void> owner) {
  if (static_cast<std::size_t>(shape.elements()) != count) {
    fail("a tensor of shape {} has {} elements, but {} were given", to_string(shape), shape.elements(),
         count);
  }
  // NOLINTNEXTLINE(*-const-cast): no op writes to its arguments
  auto* const first = static_cast<std::byte*>(const_cast<void*>(data));
  if (first == nullptr && count > 0) fail("borrow: the pointer to {} elements is null", count);
  if (!device.is_cpu() && !gpu_of(device).holds({first, count * size_of(dtype)}))
    fail("borrow: the {} elements at {} are not in the memory of {}", count, data, to_string(device));
  return make_tensor_at({{std::move(owner), first}, device}, shape, dtype);
}

TensorImpl& Tensor::impl() const {
  if (!impl_) fail("the tensor is undefined");
  return *impl_;
}

const Shape& Tensor::shape() const { return impl().shape; }
DType Tensor::dtype() const { return impl().dtype; }
Device Tensor::device() const { return impl().storage->device; }

void* Tensor::address_of(DType wanted) const {
  if (wanted != dtype()) fail("values: the tensor holds {}, not {}", to_string(dtype()), to_string(wanted));
  if (impl().layout != Layout::row_major) {
    fail("values: the tensor is stored with its channels last; call contiguous() first, or use to_vector()");
  }
  return data_of<void>(*this);
}

std::span<std::byte> Tensor::bytes_of(DType wanted) const {
  if (!device().is_cpu())
    fail("values: the tensor is on {}; use to_vector() for a copy, or data() for a kernel",
         to_string(device()));
  return {static_cast<std::byte*>(address_of(wanted)), stored_bytes(*this).size()};
}

double Tensor::item() const {
  if (shape().elements() != 1) fail("item: a tensor of shape {} is not one element", to_string(shape()));
  const Tensor on_host = detach().to(Device::cpu());
  return visit_dtype(dtype(), [&]<class T>() { return static_cast<double>(*data_of<T>(on_host)); });
}

Tensor Tensor::contiguous() const { return in_layout(*this, Layout::row_major); }

Tensor Tensor::clone() const {
  if (Outlining::is_on()) return outline(shape(), dtype());
  const Tensor copy = empty(shape(), dtype(), device());
  copy_into(copy, *this);
  return record(copy, {*this}, [](const Tensor& dy, Gradients& inputs) { inputs.add(0, dy); });
}

Tensor Tensor::detach() const {
  const TensorImpl& own = impl();
  return Tensor(std::make_shared<TensorImpl>(
      TensorImpl{own.shape, own.dtype, own.layout, own.storage, own.byte_offset}));
}

bool Tensor::requires_grad() const { return impl().node && impl().node->wanted; }

Tensor Tensor::set_requires_grad(bool required) const {
  require_float("set_requires_grad", *this);
  leaf_of("set_requires_grad", *this).wanted = required;
  return *this;
}

void Tensor::backward() const { BackwardPass(*this).run(1, {}); }

Tensor Tensor::grad() const {
  const Node* const node = impl().node.get();
  return node != nullptr && node->is_leaf() && !node->is_reserved() ? node->gradient() : Tensor{};
}

void Tensor::clear_grad() const {
  if (impl().node && !impl().node->is_reserved()) impl().node->take_gradient();
}

}  // namespace gradwire
