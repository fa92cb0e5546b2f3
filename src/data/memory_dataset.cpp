#include <algorithm>

#include <gradwire/data.hpp>

#include "data/indices.hpp"

namespace gradwire {
namespace {

Tensor rows_of(const Tensor& table, std::span<const std::int64_t> indices) {
  Tensor rows = Tensor::empty(table.shape().with(0, std::ssize(indices)), table.dtype(), Device::cpu());
  const std::size_t row_bytes = table.shape().with(0, 1).elements() * size_of(table.dtype());
  const std::byte* from = table.bytes().data();
  std::byte* to = rows.bytes().data();
  for (const std::int64_t index : indices) to = std::copy_n(from + index * row_bytes, row_bytes, to);
  return rows;
}

}  // namespace

MemoryDataset::MemoryDataset(const Batch& samples) {
  for (const auto& [name, tensor] : samples.fields())
    samples_.add(name, tensor.detach().contiguous().to(Device::cpu()));
}

std::int64_t MemoryDataset::size() const { return samples_.size(); }

Batch MemoryDataset::get(std::span<const std::int64_t> indices) const {
  require_indices_below(size(), indices);
  Batch batch;
  for (const auto& [name, tensor] : samples_.fields()) batch.add(name, rows_of(tensor, indices));
  return batch;
}

}  // namespace gradwire
