// From a folder's arrays to datasets that are fit to train on.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <gradwire/arrays.hpp>
#include <gradwire/data.hpp>
#include <gradwire/ops.hpp>
#include <gradwire/splits.hpp>

#include "base/dtype.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/storage.hpp"
#include "data/arrays/folder.hpp"
#include "data/arrays/pixels.hpp"
#include "data/file_tree.hpp"
#include "data/hold_out.hpp"

namespace gradwire {
namespace {

/// A stray label would otherwise ask for a model that fills the memory.
constexpr std::int64_t max_classes = 1 << 20;

struct Split {
  SplitFiles files;
  Tensor inputs;
  Tensor targets;

  [[nodiscard]] bool has_pixels() const { return inputs.dtype() == DType::uint8; }
  [[nodiscard]] bool has_labels() const { return targets.dtype() == DType::int64; }
};

Shape sample_shape(const Tensor& samples) {
  return Shape(std::span{samples.shape().begin() + 1, samples.shape().end()});
}

void require_samples(const Tensor& array) {
  if (array.shape().axes() == 0 || array.shape().elements() == 0) {
    fail("it has no samples: its shape is {}", to_string(array.shape()));
  }
}

Tensor finite_float32(const Tensor& array) {
  Tensor floats = cast(array, DType::float32);
  const std::span<const float> values = floats.values();
  const auto bad = std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
  if (bad != values.end()) {
    fail("sample {} has a value that is not finite in float32: {}",
         (bad - values.begin()) / sample_shape(floats).elements(), *bad);
  }
  return floats;
}

/// Gives pictures the axes [samples, channels, height, width] that convolutions take.
Tensor with_channels_first(const Tensor& inputs) {
  constexpr std::int64_t max_channels = 4;
  const Shape& shape = inputs.shape();
  if (shape.axes() == 3) return reshape(inputs, {shape[0], 1, shape[1], shape[2]});
  if (shape.axes() == 4 && shape[3] <= max_channels && std::min(shape[1], shape[2]) > max_channels) {
    return transpose(transpose(inputs, 1, 3), 2, 3).contiguous();
  }
  return inputs;
}

Tensor as_inputs(const Tensor& array) {
  require_samples(array);
  if (array.shape().axes() == 1) {
    fail("its shape {} is that of labels; inputs need at least two axes", to_string(array.shape()));
  }
  return with_channels_first(array.dtype() == DType::uint8 ? array : finite_float32(array));
}

template <class T>
Tensor as_labels(const Tensor& array) {
  const Shape& shape = array.shape();
  if (shape.elements() != shape[0]) {
    fail("its shape is {}, but integer labels need one class a sample: [{}]", to_string(shape), shape[0]);
  }
  const std::span<const T> labels = array.values<T>();
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (const auto label = +labels[i];
        std::cmp_less(label, 0) || std::cmp_greater_equal(label, max_classes)) {
      fail("sample {} has the label {}, out of the range 0 to {}", i, label, max_classes - 1);
    }
  }
  return reshape(cast(array, DType::int64), {shape[0]});
}

Tensor as_targets(const Tensor& array) {
  require_samples(array);
  return visit_dtype(array.dtype(), [&]<class T>() {
    if constexpr (std::integral<T>) {
      return as_labels<T>(array);
    } else {
      return finite_float32(array);
    }
  });
}

Split load_split(const DataFolder& folder, const SplitFiles& files) {
  Split split{files, storage::blaming(files.inputs, [&] { return as_inputs(folder.load(files.inputs)); }),
              storage::blaming(files.targets, [&] { return as_targets(folder.load(files.targets)); })};
  if (split.inputs.shape()[0] != split.targets.shape()[0]) {
    fail<IoError>("{} has {} samples, but {} has {}", files.inputs.string(), split.inputs.shape()[0],
                  files.targets.string(), split.targets.shape()[0]);
  }
  return split;
}

std::int64_t count_classes(const Split& train) {
  const std::span<const std::int64_t> labels = train.targets.values<std::int64_t>();
  std::vector<bool> seen(std::ranges::max(labels) + 1);
  for (const std::int64_t label : labels) seen[label] = true;
  if (const auto unseen = std::count(seen.begin(), seen.end(), false); unseen > 0) {
    log(LogLevel::warning, "{}: the labels go up to {}, but {} of those {} classes have no sample",
        train.files.targets.string(), seen.size() - 1, unseen, seen.size());
  }
  return std::ssize(seen);
}

void require_alike(const std::filesystem::path& file, const Tensor& test, const Tensor& train) {
  if (test.dtype() != train.dtype() || sample_shape(test) != sample_shape(train)) {
    fail<IoError>("{}: its samples are read as {} {}, but the training set's as {} {}", file.string(),
                  to_string(test.dtype()), to_string(sample_shape(test)), to_string(train.dtype()),
                  to_string(sample_shape(train)));
  }
}

void require_known_labels(const Split& test, std::int64_t classes) {
  const std::span<const std::int64_t> labels = test.targets.values<std::int64_t>();
  const auto unknown = std::ranges::find_if(labels, [&](std::int64_t label) { return label >= classes; });
  if (unknown != labels.end()) {
    fail<IoError>("{}: sample {} has the label {}, out of the training set's range 0 to {}",
                  test.files.targets.string(), unknown - labels.begin(), *unknown, classes - 1);
  }
}

std::shared_ptr<const Dataset> dataset_of(const Split& split, const Preprocessing& preprocessing) {
  if (split.has_pixels()) return std::make_shared<PixelDataset>(split.inputs, split.targets, preprocessing);
  return std::make_shared<MemoryDataset>(Batch{{"x", split.inputs}, {"y", split.targets}});
}

}  // namespace

DataSplits open_dataset(const std::filesystem::path& folder, const Validation& validation) {
  check_validation("open_dataset", validation);
  const DataFolder found = find_data_files(folder);
  const Split train = load_split(found, found.train);
  DataSplits data{.input = sample_shape(train.inputs)};
  if (train.has_labels()) data.classes = count_classes(train);
  if (train.has_pixels()) data.preprocessing = standardization_of(train.inputs);
  data.train = dataset_of(train, data.preprocessing);

  const auto evaluate_on = [&](const Split& test) {
    require_alike(test.files.inputs, test.inputs, train.inputs);
    require_alike(test.files.targets, test.targets, train.targets);
    if (test.has_labels()) require_known_labels(test, data.classes);
    data.test = dataset_of(test, data.preprocessing);
  };
  if (validation.fraction > 0) {
    const DataSplits parts = split_dataset(data.train, validation.fraction, validation.seed);
    data.train = parts.train;
    data.test = parts.test;
  } else if (!validation.path.empty()) {
    const DataFolder other = find_validation_files(validation.path);
    require_apart(std::vector{found.train.inputs.string()}, std::vector{other.train.inputs.string()});
    evaluate_on(load_split(other, other.train));
  } else if (found.test) {
    evaluate_on(load_split(found, *found.test));
  }
  return data;
}

}  // namespace gradwire
