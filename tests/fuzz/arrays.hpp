#pragma once

#include <gradwire/arrays.hpp>

#include "data/arrays/array_file.hpp"
#include "fuzz/samples.hpp"

namespace gradwire::fuzz {

/// Reads a file of inputs a few rows at a time, as `predict` does, and then its folder, as `train` does.
inline void read_arrays(const std::filesystem::path& inputs) {
  const std::unique_ptr<ArrayFile> array = open_array(inputs);
  if (const Shape shape = array->shape(); shape.axes() > 0 && shape[0] > 0) {
    for (const std::int64_t row : {shape[0] - 1, std::int64_t{0}})
      expect(array->rows(row, row + 1).shape() == shape.with(0, 1), "a row has the array's shape");
  }
  const DataSplits data = open_dataset(inputs.parent_path());
  const Batch batch = first_samples(*data.train);
  expect_finite(batch);
  if (data.classes > 0) expect_below(batch["y"], data.classes);
}

}  // namespace gradwire::fuzz
