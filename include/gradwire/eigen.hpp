#pragma once

// Tensors from and to Eigen's dense types. Only programs that include this header need Eigen.

#include <Eigen/Core>
#include <cstddef>
#include <span>
#include <type_traits>

#include <gradwire/error.hpp>
#include <gradwire/tensor.hpp>

namespace gradwire {

/// Eigen's name for a tensor's order in memory.
template <Element T = float>
using RowMajorMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// The shape of an Eigen value: [size] if its type is a column vector, else [rows, columns].
template <class Derived>
Shape shape_of(const Eigen::DenseBase<Derived>& matrix) {
  return Derived::ColsAtCompileTime == 1 ? Shape{matrix.rows()} : Shape{matrix.rows(), matrix.cols()};
}

/// A two-axis tensor's own elements as a matrix, or a one-axis tensor's as a column. The tensor must
/// outlive the view. Making a Trainer ends views of its parameters, as for `Tensor::values`.
template <Element T = float>
Eigen::Map<RowMajorMatrix<T>> eigen_view(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (shape.axes() != 1 && shape.axes() != 2) {
    throw InvalidArgument("eigen_view: a tensor of shape " + to_string(shape) + " is not a matrix or vector");
  }
  return {tensor.values<T>().data(), shape[0], shape.axes() == 2 ? shape[1] : 1};
}

/// A copy of a matrix, array or expression, whatever its order in memory. The scalar type is kept.
template <class Derived>
Tensor from_eigen(const Eigen::DenseBase<Derived>& matrix) {
  using Scalar = typename Derived::Scalar;
  Tensor tensor = Tensor::empty(shape_of(matrix), dtype_of<Scalar>, Device::cpu());
  eigen_view<Scalar>(tensor) = matrix.derived().matrix();
  return tensor;
}

/// A row-major matrix, a vector or a block of whole rows as a tensor, without a copy; see `Tensor::borrow`.
template <class Matrix>
Tensor borrow_eigen(Matrix&& matrix) {
  using Plain = std::remove_cvref_t<Matrix>;
  static_assert(Plain::IsRowMajor || Plain::IsVectorAtCompileTime,
                "a column-major matrix cannot be borrowed: use from_eigen, which copies");
  static_assert(
      std::is_lvalue_reference_v<Matrix> || !std::is_base_of_v<Eigen::PlainObjectBase<Plain>, Plain>,
      "a temporary matrix cannot be borrowed: use from_eigen, which copies");
  const bool gaps = (matrix.innerSize() > 1 && matrix.innerStride() != 1) ||
                    (matrix.outerSize() > 1 && matrix.outerStride() != matrix.innerSize());
  if (gaps)
    throw InvalidArgument("borrow_eigen: the elements have gaps between them; from_eigen copies them");
  return Tensor::borrow(std::span{matrix.data(), static_cast<std::size_t>(matrix.size())}, shape_of(matrix));
}

}  // namespace gradwire
