#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <span>
#include <vector>

#include <gradwire/device.hpp>
#include <gradwire/dtype.hpp>
#include <gradwire/export.hpp>
#include <gradwire/shape.hpp>

namespace gradwire {

struct TensorImpl;

/// Elements side by side in memory: a vector, an array or a span.
template <class Range>
concept ElementRange = std::ranges::contiguous_range<Range> && Element<std::ranges::range_value_t<Range>>;

/// A handle to an array of numbers, and to the record of how it was computed. Copies share the array.
///
/// Arithmetic is in float32. A tensor can hold any other dtype, for labels and raw data; see `cast`.
/// New tensors are made on the current device; an op's arguments and result all share one device.
class GRADWIRE_API Tensor {
 public:
  /// No tensor. Only `defined` may be called on it.
  Tensor() = default;

  /// A tensor whose elements the caller will write.
  static Tensor empty(const Shape& shape, DType dtype = DType::float32, Device device = current_device());

  /// Tensors of one value.
  static Tensor zeros(const Shape& shape, DType dtype = DType::float32, Device device = current_device());
  static Tensor full(const Shape& shape, float value, Device device = current_device());

  /// Random values from the calling thread's generator; see `set_seed`. In a Trainer's loss or dataset they
  /// follow from its seed, the step, and the sample along the first axis. They are the same on any device.
  static Tensor uniform(const Shape& shape, float low = 0, float high = 1, Device device = current_device());
  static Tensor normal(const Shape& shape, float mean = 0, float deviation = 1,
                       Device device = current_device());

  /// A copy of row-major `values`.
  template <ElementRange Range>
  static Tensor copy_of(const Range& values, const Shape& shape, Device device = current_device()) {
    return borrow(values, shape).copy_to(device);
  }
  template <Element T>
  static Tensor copy_of(std::initializer_list<T> values, const Shape& shape,
                        Device device = current_device()) {
    return borrow(values, shape).copy_to(device);
  }

  /// Row-major `values` as a tensor on the CPU, without a copy. No op writes to them. They must outlive the
  /// tensor, its views and any backward pass through it; `owner`, if given, is held for that long.
  template <ElementRange Range>
  requires std::ranges::borrowed_range<Range>
  static Tensor borrow(Range&& values, const Shape& shape, std::shared_ptr<const void> owner = {}) {
    return borrow_elements(Device::cpu(), std::ranges::data(values), std::ranges::size(values),
                           dtype_of<std::ranges::range_value_t<Range>>, shape, std::move(owner));
  }

  /// The same for any device's memory. Ops read it in the order of their stream, and so may still do so after
  /// `owner` is let go.
  template <Element T>
  static Tensor borrow(Device device, T* first, const Shape& shape, std::shared_ptr<const void> owner = {}) {
    return borrow_elements(device, first, static_cast<std::size_t>(shape.elements()), dtype_of<T>, shape,
                           std::move(owner));
  }

  /// Whether this is a tensor at all.
  [[nodiscard]] bool defined() const { return impl_ != nullptr; }

  /// What it holds, and where.
  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Device device() const;

  /// The elements themselves, in row-major order. Throws if T is not the dtype, if they are on a GPU, or if
  /// they are stored in another order, as a convolution's result is: `contiguous` cures the last.
  /// A Trainer moves its parameters, so take their values anew after making one.
  template <Element T = float>
  [[nodiscard]] std::span<T> values() const {
    const std::span<std::byte> raw = bytes_of(dtype_of<T>);
    return {reinterpret_cast<T*>(raw.data()), raw.size() / sizeof(T)};
  }

  /// The same as `values`, for any dtype.
  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_of(dtype()); }

  /// The address of the first of `values` in its device's memory, for a kernel of your own.
  template <Element T = float>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(address_of(dtype_of<T>));
  }

  /// A copy of the elements in row-major order, however and wherever they are stored.
  template <Element T = float>
  [[nodiscard]] std::vector<T> to_vector() const {
    const Tensor ordered = detach().contiguous().to(Device::cpu());
    const std::span<T> elements = ordered.values<T>();
    return {elements.begin(), elements.end()};
  }

  /// The only element.
  [[nodiscard]] double item() const;

  /// This tensor if it is on `device`, and otherwise a copy that is. Gradients pass through.
  [[nodiscard]] Tensor to(Device device) const;

  /// This tensor if it is stored in row-major order, and otherwise a copy that is. Gradients pass through.
  [[nodiscard]] Tensor contiguous() const;

  /// A row-major copy that shares nothing with this tensor. Gradients pass through.
  [[nodiscard]] Tensor clone() const;

  /// The same elements without their history, so that no gradient flows back through the result.
  [[nodiscard]] Tensor detach() const;

  /// Whether `backward` computes a gradient for this tensor, or for one that it was computed from.
  [[nodiscard]] bool requires_grad() const;

  /// Asks for this tensor's gradient, or stops asking. It must be float32 and have no history.
  Tensor set_requires_grad(bool required = true) const;

  /// Adds the gradient of this one-element tensor to the `grad` of everything that asked for one, and
  /// releases the history: it can be called once. A Trainer calls it for you.
  void backward() const;

  /// The sum of the gradients since `clear_grad`, or no tensor if there were none.
  [[nodiscard]] Tensor grad() const;

  /// Forgets that sum.
  void clear_grad() const;

 private:
  friend struct TensorAccess;
  explicit Tensor(std::shared_ptr<TensorImpl> impl) : impl_(std::move(impl)) {}
  [[nodiscard]] TensorImpl& impl() const;
  static Tensor borrow_elements(Device device, const void* data, std::size_t count, DType dtype,
                                const Shape& shape, std::shared_ptr<const void> owner);
  [[nodiscard]] Tensor copy_to(Device device) const;
  [[nodiscard]] void* address_of(DType dtype) const;
  [[nodiscard]] std::span<std::byte> bytes_of(DType dtype) const;

  std::shared_ptr<TensorImpl> impl_;
};

}  // namespace gradwire
