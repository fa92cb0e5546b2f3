#include <algorithm>
#include <array>

#include <gradwire/ops.hpp>

#include "tensor/checks.hpp"
#include "tensor/tape.hpp"

namespace gradwire {
namespace {

Shape with_last_axis(const Shape& shape, std::int64_t extent) {
  if (shape.axes() == Shape::max_axes)
    fail("embedding: indices of shape {} leave no axis for the width", to_string(shape));
  std::array<std::int64_t, Shape::max_axes> extents{};
  *std::ranges::copy(shape, extents.begin()).out = extent;
  return Shape(std::span(extents).first(static_cast<std::size_t>(shape.axes()) + 1));
}

}  // namespace

Tensor embedding(const Tensor& indices, const Tensor& weight) {
  require_defined("embedding", indices);
  require_axes("embedding", weight, 2, "the weight", "[rows, width]");
  require_same_device("embedding", indices, weight);
  const kernels::LookupShape shape{indices.shape().elements(), weight.shape()[0], weight.shape()[1]};
  const Tensor rows = checked_indices("embedding", indices, shape.rows, kernels::Requirement::Kind::index);
  const Tensor y = make_tensor(weight.device(), with_last_axis(indices.shape(), shape.width));
  launch(y.device(), kernels::Lookup{shape, data_of<std::int64_t>(rows), data_of(weight), data_of(y)});
  return record(y, {weight}, [shape, rows](const Tensor& dy, Gradients& inputs) {
    inputs.write_or_add(0, [&](float* dtable, bool accumulate) {
      if (!accumulate) launch(dy.device(), kernels::Fill{shape.rows * shape.width, sizeof(float), 0, dtable});
      launch(dy.device(), kernels::LookupBackward{shape, data_of<std::int64_t>(rows), data_of(dy), dtable});
    });
  });
}

}  // namespace gradwire
