#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include <gradwire/data.hpp>

#include "fuzz/target.hpp"

namespace gradwire::fuzz {

/// Fetches the first samples, which is when some readers parse them.
inline Batch first_samples(const Dataset& dataset, std::int64_t most = 64) {
  std::vector<std::int64_t> indices(std::min(dataset.size(), most));
  std::iota(indices.begin(), indices.end(), 0);
  Batch batch = dataset.get(indices);
  expect(batch.size() == std::ssize(indices), "a batch has the samples that were asked for");
  return batch;
}

inline void expect_finite(const Batch& batch) {
  for (const auto& [name, tensor] : batch.fields()) {
    if (tensor.dtype() != DType::float32) continue;
    expect(std::ranges::all_of(tensor.values(), [](float value) { return std::isfinite(value); }),
           "samples are finite");
  }
}

inline void expect_below(const Tensor& indices, std::int64_t bound) {
  for (const std::int64_t index : indices.values<std::int64_t>())
    expect(index >= 0 && index < bound, "labels and tokens are among the classes");
}

}  // namespace gradwire::fuzz
