#include <gradwire/eigen.hpp>

#include "support/catch.hpp"
#include "support/errors.hpp"

namespace gradwire {
namespace {

using Floats = std::vector<float>;

TEST_CASE("a matrix is copied by position, whatever its order in memory") {
  const Eigen::MatrixXf by_columns{{1, 2, 3}, {4, 5, 6}};
  const RowMajorMatrix<> by_rows = by_columns;
  for (const Tensor& tensor : {from_eigen(by_columns), from_eigen(by_rows), from_eigen(by_columns.array())}) {
    CHECK(tensor.shape() == Shape{2, 3});
    CHECK(tensor.to_vector() == Floats{1, 2, 3, 4, 5, 6});
  }
  CHECK(from_eigen(by_rows.transpose()).to_vector() == Floats{1, 4, 2, 5, 3, 6});
  CHECK(from_eigen(by_columns.row(1)).shape() == Shape{1, 3});
  CHECK(from_eigen(by_columns.row(1)).to_vector() == Floats{4, 5, 6});
  CHECK(from_eigen(by_rows.col(1)).shape() == Shape{2});
  CHECK(from_eigen(Eigen::Vector2i(7, 8)).to_vector<int>() == std::vector{7, 8});
}

TEST_CASE("only memory in row-major order without gaps is borrowed") {
  RowMajorMatrix<> matrix{{1, 2}, {3, 4}, {5, 6}};
  CHECK(borrow_eigen(matrix).values().data() == matrix.data());
  CHECK(borrow_eigen(matrix.bottomRows(2)).to_vector() == Floats{3, 4, 5, 6});
  CHECK_THAT(error_of([&] { borrow_eigen(matrix.col(0)); }), has_text("gaps"));
  CHECK_THAT(error_of([&] { borrow_eigen(matrix.leftCols(1)); }), has_text("gaps"));

  Eigen::MatrixXf by_columns = matrix;
  CHECK(borrow_eigen(by_columns.col(1)).to_vector() == Floats{2, 4, 6});
  CHECK(borrow_eigen(by_columns.transpose()).to_vector() == Floats{1, 3, 5, 2, 4, 6});
  CHECK_THAT(error_of([&] { borrow_eigen(by_columns.row(0)); }), has_text("gaps"));
}

TEST_CASE("a view reads and writes a tensor's own elements") {
  const DeviceScope host(Device::cpu());
  const Tensor tensor = Tensor::copy_of<float>({1, 2, 3, 4, 5, 6}, {2, 3});
  CHECK(eigen_view(tensor)(1, 0) == 4);
  eigen_view(tensor)(0, 2) = 9;
  CHECK(tensor.values()[2] == 9);
  CHECK(eigen_view(Tensor::zeros({5})).rows() == 5);
  CHECK_THAT(error_of([] { eigen_view(Tensor::zeros({1, 2, 3})); }), has_text("not a matrix or vector"));
  CHECK_THAT(error_of([&] { eigen_view<double>(tensor); }), has_text("float32"));
}

}  // namespace
}  // namespace gradwire
