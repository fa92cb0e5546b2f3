#include <algorithm>
#include <utility>

#include <gradwire/ops.hpp>

#include "tensor/checks.hpp"
#include "tensor/tape.hpp"

namespace gradwire {
namespace {

/// `wanted` with its -1, if it has one, worked out.
Shape complete(const Shape& wanted, const Shape& from) {
  const auto refuse = [&] {
    fail("reshape: a tensor of shape {} cannot become {}", to_string(from), to_string(wanted));
  };
  const auto negative = [](std::int64_t extent) { return extent < 0; };
  const auto* const unknown = std::ranges::find(wanted, -1);
  if (std::ranges::count_if(wanted, negative) != (unknown == wanted.end() ? 0 : 1)) refuse();
  Shape shape = wanted;
  if (unknown != wanted.end()) {
    const auto axis = static_cast<int>(unknown - wanted.begin());
    const std::int64_t others = wanted.with(axis, 1).elements();
    if (others == 0) refuse();
    shape = wanted.with(axis, from.elements() / others);
  }
  if (shape.elements() != from.elements()) refuse();
  return shape;
}

/// The elements of `whole` from position `begin` along an axis.
template <class Void>
kernels::Strided<Void*> from_position(const Tensor& whole, int axis, std::int64_t begin) {
  const kernels::Strides strides = strides_of(whole, whole.shape());
  const std::int64_t skipped = begin * strides[axis] * static_cast<std::int64_t>(size_of(whole.dtype()));
  return {data_of<std::byte>(whole) + skipped, strides};
}

void paste(const Tensor& whole, int axis, std::int64_t begin, const Tensor& part) {
  if (part.shape().elements() == 0) return;
  launch(whole.device(),
         kernels::Copy{part.shape(), size_of(part.dtype()), strided<const void>(part, part.shape()),
                       from_position<void>(whole, axis, begin)});
}

Tensor cut(const Tensor& whole, int axis, std::int64_t begin, std::int64_t end) {
  const Shape shape = whole.shape().with(axis, end - begin);
  if (shape.elements() == 0) return Tensor::empty(shape, whole.dtype(), whole.device());
  if (axis == 0) return view_of(whole, shape, begin * around(shape, 0).inner);
  Tensor part = make_tensor(whole.device(), shape, layout_of(whole), whole.dtype());
  launch(whole.device(),
         kernels::Copy{shape, size_of(whole.dtype()), from_position<const void>(whole, axis, begin),
                       strided<void>(part, shape)});
  return part;
}

bool agree_but_along(int axis, const Shape& a, const Shape& b) {
  return a.axes() == b.axes() && a.with(axis, 0) == b.with(axis, 0);
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  require_defined("reshape", x);
  const Shape completed = complete(shape, x.shape());
  const Tensor ordered = x.contiguous();
  return record(
      view_of(ordered, completed), {ordered},
      [from = x.shape()](const Tensor& dy, Gradients& inputs) { inputs.add(0, view_of(dy, from)); });
}

Tensor flatten(const Tensor& x, int first_axis) {
  require_defined("flatten", x);
  first_axis = resolve_axis("flatten", x.shape(), first_axis);
  const kernels::AroundAxis merged = around(x.shape(), first_axis);
  const Shape kept(std::span(x.shape().begin(), static_cast<std::size_t>(first_axis) + 1));
  return reshape(x, kept.with(first_axis, merged.extent * merged.inner));
}

Tensor transpose(const Tensor& x, int axis_a, int axis_b) {
  require_defined("transpose", x);
  const int a = resolve_axis("transpose", x.shape(), axis_a);
  const int b = resolve_axis("transpose", x.shape(), axis_b);
  const Shape shape = x.shape().with(a, x.shape()[b]).with(b, x.shape()[a]);
  auto from = strided<const void>(x, x.shape());
  std::swap(from.strides[a], from.strides[b]);
  const Tensor y = Tensor::empty(shape, x.dtype(), x.device());
  launch(x.device(), kernels::Copy{shape, size_of(x.dtype()), from, strided<void>(y, shape)});
  return record(y, {x}, [a, b](const Tensor& dy, Gradients& inputs) { inputs.add(0, transpose(dy, a, b)); });
}

Tensor slice(const Tensor& x, int axis, std::int64_t begin, std::int64_t end) {
  require_defined("slice", x);
  axis = resolve_axis("slice", x.shape(), axis);
  if (begin < 0 || begin > end || end > x.shape()[axis]) {
    fail("slice: {} to {} is not a range along axis {} of shape {}", begin, end, axis, to_string(x.shape()));
  }
  return record(cut(x, axis, begin, end), {x}, [axis, begin](const Tensor& dy, Gradients& inputs) {
    const Tensor dx = inputs.blank(0);
    fill(dx);
    paste(dx, axis, begin, dy);
    inputs.add(0, dx);
  });
}

Tensor cat(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("cat: there are no tensors to join");
  for (const Tensor& part : parts) require_defined("cat", part);
  const Tensor& first = parts.front();
  axis = resolve_axis("cat", first.shape(), axis);
  std::vector<std::int64_t> bounds{0};
  for (const Tensor& part : parts) {
    if (part.dtype() != first.dtype() || !agree_but_along(axis, first.shape(), part.shape())) {
      fail("cat: {} {} and {} {} cannot be joined along axis {}", to_string(first.dtype()),
           to_string(first.shape()), to_string(part.dtype()), to_string(part.shape()), axis);
    }
    require_same_device("cat", first, part);
    bounds.push_back(bounds.back() + part.shape()[axis]);
  }
  const Tensor y =
      make_tensor(first.device(), first.shape().with(axis, bounds.back()), layout_of(first), first.dtype());
  for (std::size_t i = 0; i < parts.size(); ++i) paste(y, axis, bounds[i], parts[i]);
  return record(y, std::span{parts}, [axis, bounds](const Tensor& dy, Gradients& inputs) {
    for (std::size_t i = 0; i + 1 < bounds.size(); ++i) {
      if (inputs.wants(i)) inputs.add(i, cut(dy, axis, bounds[i], bounds[i + 1]));
    }
  });
}

Tensor gather(const Tensor& x, int axis, const Tensor& index) {
  require_defined("gather", x);
  require_defined("gather", index);
  axis = resolve_axis("gather", x.shape(), axis);
  if (!agree_but_along(axis, x.shape(), index.shape())) {
    fail("gather: an index of shape {} does not fit shape {} along axis {}", to_string(index.shape()),
         to_string(x.shape()), axis);
  }
  require_same_device("gather", x, index);
  const Tensor positions =
      checked_indices("gather", index, x.shape()[axis], kernels::Requirement::Kind::index);
  const Tensor ordered = x.contiguous();
  const kernels::AroundAxis source = around(x.shape(), axis);
  const std::int64_t picks = index.shape()[axis];
  const Tensor y = Tensor::empty(index.shape(), x.dtype(), x.device());
  launch(x.device(), kernels::Gather{source, picks, size_of(x.dtype()), data_of<void>(ordered),
                                     data_of<std::int64_t>(positions), data_of<void>(y)});
  return record(y, {ordered}, [source, picks, positions](const Tensor& dy, Gradients& inputs) {
    inputs.write(0, [&](float* dx) {
      launch(dy.device(),
             kernels::GatherBackward{source, picks, data_of(dy), data_of<std::int64_t>(positions), dx});
    });
  });
}

}  // namespace gradwire
