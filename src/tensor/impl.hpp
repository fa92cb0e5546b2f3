#pragma once

// A tensor from the inside, for the ops.

#include <cstddef>
#include <cstdint>
#include <memory>

#include <gradwire/tensor.hpp>

#include "kernels/kernels.hpp"

namespace gradwire {

class Node;

/// The order of a tensor's elements, which never have gaps. Convolutions want a pixel's channels side by
/// side; they leave images so, and element-wise ops keep them so, while the shape stays PyTorch's.
enum class Layout : std::uint8_t { row_major, channels_last };

/// Memory that tensors share. A trainer can move it, and all of them follow.
struct Storage {
  std::shared_ptr<std::byte> memory;
  Device device;
};

struct TensorImpl {
  Shape shape;
  DType dtype;
  Layout layout;
  std::shared_ptr<Storage> storage;
  std::size_t byte_offset = 0;
  /// Its place on the tape, if it has one.
  std::shared_ptr<Node> node;
};

/// The way in.
struct TensorAccess {
  static Tensor wrap(std::shared_ptr<TensorImpl> impl) { return Tensor(std::move(impl)); }
  static TensorImpl& impl(const Tensor& x) { return x.impl(); }
};

inline TensorImpl& impl_of(const Tensor& x) { return TensorAccess::impl(x); }

Tensor make_tensor(Device device, const Shape& shape, Layout layout = Layout::row_major,
                   DType dtype = DType::float32);

/// A row-major tensor in the given memory.
Tensor make_tensor_at(Storage storage, const Shape& shape, DType dtype);

/// Some of a row-major tensor's elements in another shape, with no history.
Tensor view_of(const Tensor& x, const Shape& shape, std::int64_t first_element = 0);

inline Layout layout_of(const Tensor& x) { return impl_of(x).layout; }

inline Tensor make_like(const Tensor& x, Device device) {
  return make_tensor(device, x.shape(), layout_of(x), x.dtype());
}
inline Tensor make_like(const Tensor& x) { return make_like(x, x.device()); }

/// `x` itself or a copy, through which gradients pass.
Tensor in_layout(const Tensor& x, Layout layout);

/// The first element, or null for an undefined tensor.
template <class T = float>
T* data_of(const Tensor& x) {
  if (!x.defined()) return nullptr;
  return reinterpret_cast<T*>(impl_of(x).storage->memory.get() + impl_of(x).byte_offset);
}

/// The elements in the order in which they are stored, on their device.
inline std::span<std::byte> stored_bytes(const Tensor& x) {
  return {data_of<std::byte>(x), static_cast<std::size_t>(x.shape().elements()) * size_of(x.dtype())};
}

/// Strides that read `x` as if it were broadcast to `shape`.
kernels::Strides strides_of(const Tensor& x, const Shape& shape);

template <class T>
kernels::Strided<T*> strided(const Tensor& x, const Shape& shape) {
  return {data_of<T>(x), strides_of(x, shape)};
}

kernels::AroundAxis around(const Shape& shape, int axis);

/// The one way from an op to a device.
void launch(Device device, const kernels::Kernel& kernel);

/// Gives every element of `to` the first bytes of `bits`.
void fill(const Tensor& to, std::uint64_t bits = 0);

/// Writes `from`, broadcast, over the elements of `to`.
void copy_into(const Tensor& to, const Tensor& from);

/// Writes a + b, broadcast, over the elements of `to`, which may be `a`.
void write_sum(const Tensor& to, const Tensor& a, const Tensor& b);
inline void add_into(const Tensor& to, const Tensor& from) { write_sum(to, to, from); }

}  // namespace gradwire
