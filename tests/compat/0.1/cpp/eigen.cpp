#include <gradwire/eigen.hpp>

#include "check.hpp"

namespace gw = gradwire;

int main() {
  const Eigen::Matrix2f by_columns{{1, 2}, {3, 4}};
  const gw::Tensor copy = gw::from_eigen(by_columns);
  CHECK(copy.shape() == gw::shape_of(by_columns) && copy.to_vector() == Floats{1, 2, 3, 4});
  gw::RowMajorMatrix<> by_rows = gw::eigen_view(copy);
  CHECK(gw::borrow_eigen(by_rows).data() == by_rows.data() && by_rows(0, 1) == 2);
}
