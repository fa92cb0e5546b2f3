#include <algorithm>
#include <cmath>
#include <numbers>

#include <gradwire/tensor.hpp>

#include "base/dtype.hpp"
#include "tensor/backward.hpp"
#include "tensor/checks.hpp"
#include "tensor/random.hpp"
#include "tensor/tape.hpp"

namespace gradwire {

Tensor Tensor::empty(const Shape& shape, DType dtype) { return make_tensor(shape, Layout::row_major, dtype); }

Tensor Tensor::zeros(const Shape& shape, DType dtype) {
  Tensor tensor = empty(shape, dtype);
  std::ranges::fill(tensor.bytes(), std::byte{0});
  return tensor;
}

Tensor Tensor::full(const Shape& shape, float value) {
  Tensor tensor = empty(shape);
  std::ranges::fill(tensor.values(), value);
  return tensor;
}

Tensor Tensor::uniform(const Shape& shape, float low, float high) {
  if (!(low <= high) || !std::isfinite(high - low))
    fail("uniform: {} to {} is not a finite range", low, high);
  Tensor tensor = empty(shape);
  auto [key, counter] = next_random_range(shape.elements());
  for (float& value : tensor.values())
    value = low + (high - low) * unit_interval(random_word(key, counter++));
  return tensor;
}

Tensor Tensor::normal(const Shape& shape, float mean, float deviation) {
  if (!(deviation >= 0)) fail("normal: the deviation {} is negative", deviation);
  Tensor tensor = empty(shape);
  auto [key, counter] = next_random_range(shape.elements());
  for (float& value : tensor.values()) {
    // Box and Muller's transform, with the word's two halves.
    const std::uint64_t word = random_word(key, counter++);
    const float radius = std::sqrt(-2 * std::log(1 - unit_interval(word)));
    value = mean + deviation * radius * std::cos(2 * std::numbers::pi_v<float> * unit_interval(word << 32U));
  }
  return tensor;
}

Tensor Tensor::borrow_elements(const void* data, std::size_t count, DType dtype, const Shape& shape,
                               std::shared_ptr<const void> owner) {
  if (static_cast<std::size_t>(shape.elements()) != count) {
    fail("a tensor of shape {} has {} elements, but {} were given", to_string(shape), shape.elements(),
         count);
  }
  // NOLINTNEXTLINE(*-const-cast): no op writes to its arguments
  auto* const first = static_cast<std::byte*>(const_cast<void*>(data));
  return make_tensor_at({std::move(owner), first}, shape, dtype);
}

Tensor::Impl& Tensor::impl() const {
  if (!impl_) fail("the tensor is undefined");
  return *impl_;
}

const Shape& Tensor::shape() const { return impl().shape; }
DType Tensor::dtype() const { return impl().dtype; }
Device Tensor::device() const { return impl().storage->device; }

std::span<std::byte> Tensor::bytes_of(DType wanted) const {
  if (wanted != dtype()) fail("values: the tensor holds {}, not {}", to_string(dtype()), to_string(wanted));
  if (impl().layout != Layout::row_major) {
    fail("values: the tensor is stored with its channels last; call contiguous() first, or use to_vector()");
  }
  return {data_of<std::byte>(*this), static_cast<std::size_t>(shape().elements()) * size_of(wanted)};
}

double Tensor::item() const {
  if (shape().elements() != 1) fail("item: a tensor of shape {} is not one element", to_string(shape()));
  return visit_dtype(dtype(), [this]<class T>() { return static_cast<double>(*data_of<T>(*this)); });
}

Tensor Tensor::contiguous() const { return in_layout(*this, Layout::row_major); }

Tensor Tensor::clone() const {
  const Tensor copy = empty(shape(), dtype());
  copy_into(copy, *this);
  return record(copy, {*this}, [](const Tensor& dy, Gradients& inputs) { inputs.add(0, dy); });
}

Tensor Tensor::detach() const {
  const Impl& own = impl();
  return Tensor(std::make_shared<Impl>(Impl{own.shape, own.dtype, own.layout, own.storage, own.byte_offset}));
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
