#include "ps/embedding_bag_rows.hpp"

#include "tensor/impl.hpp"

namespace gradwire::ps {

std::vector<std::uint32_t> RowGradients::rows_of(std::span<const Key> keys) {
  std::vector<std::uint32_t> rows(keys.size());
  numbers_.number(keys, rows);
  values_.resize(numbers_.distinct().size() * width_);
  return rows;
}

double RowGradients::squares() const {
  const kernels::Segment all{0, std::ssize(values_)};
  double sum = 0;
  if (!values_.empty()) launch(Device::cpu(), kernels::SumsOfSquares{{&all, 1}, values_.data(), &sum});
  return sum;
}

void RowGradients::clear() {
  numbers_.clear();
  values_.clear();
}

}  // namespace gradwire::ps
