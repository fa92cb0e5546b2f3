#include "tensor/impl.hpp"

#include <functional>
#include <numeric>

#include "base/dtype.hpp"
#include "base/placement.hpp"
#include "base/settings.hpp"
#include "base/timeline.hpp"
#include "kernels/backend.hpp"
#include "kernels/names.hpp"
#include "tensor/context.hpp"
#include "tensor/objections.hpp"
#include "tensor/tape.hpp"

namespace gradwire {
namespace {

/// With one channel or one pixel, the two layouts are the same bytes.
Layout simplest(const Shape& shape, Layout layout) {
  const bool differs = layout == Layout::channels_last && shape[1] > 1 && shape[2] * shape[3] > 1;
  return differs ? layout : Layout::row_major;
}

}  // namespace

Tensor make_tensor(Device device, const Shape& shape, Layout layout, DType dtype) {
  const std::size_t bytes = static_cast<std::size_t>(shape.elements()) * size_of(dtype);
  Tensor tensor =
      make_tensor_at({kernels::backend_for(device).allocate(bytes, stream_of(device)), device}, shape, dtype);
  impl_of(tensor).layout = simplest(shape, layout);
  return tensor;
}

Tensor make_tensor_at(Storage storage, const Shape& shape, DType dtype) {
  if (is_half(dtype)) refuse_dtype(dtype);
  return TensorAccess::wrap(std::make_shared<TensorImpl>(
      TensorImpl{shape, dtype, Layout::row_major, std::make_shared<Storage>(std::move(storage))}));
}

Tensor view_of(const Tensor& x, const Shape& shape, std::int64_t first_element) {
  Tensor view = x.detach();
  impl_of(view).shape = shape;
  impl_of(view).byte_offset += static_cast<std::size_t>(first_element) * size_of(x.dtype());
  return view;
}

Tensor in_layout(const Tensor& x, Layout layout) {
  if (layout_of(x) == simplest(x.shape(), layout)) return x;
  const Tensor y = make_tensor(x.device(), x.shape(), layout, x.dtype());
  copy_into(y, x);
  return record(y, {x}, [](const Tensor& dy, Gradients& inputs) { inputs.add(0, dy); });
}

kernels::Strides strides_of(const Tensor& x, const Shape& shape) {
  const Shape& own = x.shape();
  kernels::Strides strides{};
  std::int64_t stride = 1;
  for (int step = 1; step <= own.axes(); ++step) {
    constexpr std::array channels_last_order{1, 3, 2, 0};
    const int axis =
        layout_of(x) == Layout::channels_last ? channels_last_order[step - 1] : own.axes() - step;
    strides[axis + shape.axes() - own.axes()] = own[axis] == 1 ? 0 : stride;
    stride *= own[axis];
  }
  return strides;
}

kernels::AroundAxis around(const Shape& shape, int axis) {
  const auto product = [](const std::int64_t* begin, const std::int64_t* end) {
    return std::accumulate(begin, end, std::int64_t{1}, std::multiplies{});
  };
  return {product(shape.begin(), shape.begin() + axis), shape[axis],
          product(shape.begin() + axis + 1, shape.end())};
}

void launch(Device device, const kernels::Kernel& kernel) {
  const TraceSpan span(track_of(device), kernels::name_of(kernel));
  kernels::Queue queue{.threads = context().threads};
  if (!device.is_cpu()) {
    note_use_of(device);
    static const bool tf32_by_default = read_switch(Setting::tf32);
    queue = {.stream = stream_of(device), .tf32 = context().tf32.value_or(tf32_by_default)};
  }
  kernels::backend_for(device).launch(kernel, queue);
}

void fill(const Tensor& to, std::uint64_t bits) {
  launch(to.device(), kernels::Fill{to.shape().elements(), size_of(to.dtype()), bits, data_of<void>(to)});
}

void copy_into(const Tensor& to, const Tensor& from) {
  const Shape& shape = to.shape();
  launch(to.device(), kernels::Copy{shape, size_of(to.dtype()), strided<const void>(from, shape),
                                    strided<void>(to, shape)});
}

void write_sum(const Tensor& to, const Tensor& a, const Tensor& b) {
  const Shape& shape = to.shape();
  launch(to.device(), kernels::Binary{kernels::binary::Add{}, shape, strided<const float>(a, shape),
                                      strided<const float>(b, shape), strided<float>(to, shape)});
}

}  // namespace gradwire
