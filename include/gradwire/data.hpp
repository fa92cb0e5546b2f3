#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/export.hpp>
#include <gradwire/tensor.hpp>

namespace gradwire {

/// Named tensors that hold the same samples along their first axis: `Batch{{"x", images}, {"y", labels}}`.
class GRADWIRE_API Batch {
 public:
  /// One tensor and its name.
  struct Field {
    std::string name;
    Tensor tensor;
  };

  /// No samples.
  Batch() = default;

  /// Adds each field in turn.
  Batch(std::initializer_list<Field> fields);

  /// Throws if the name is taken, or if the tensor has another number of samples than the others.
  void add(std::string name, Tensor tensor);

  /// Throws, with the names that there are, if this one is not among them.
  [[nodiscard]] const Tensor& operator[](std::string_view name) const;

  /// Whether a field has this name.
  [[nodiscard]] bool contains(std::string_view name) const;

  /// The number of samples.
  [[nodiscard]] std::int64_t size() const;

  /// Samples `begin` to `end`, exclusive, without a copy.
  [[nodiscard]] Batch slice(std::int64_t begin, std::int64_t end) const;

  /// The same fields on `device`.
  [[nodiscard]] Batch to(Device device) const;

  /// All fields, in the order of adding.
  [[nodiscard]] const std::vector<Field>& fields() const { return fields_; }

 private:
  std::vector<Field> fields_;
};

/// Samples that can be read in any order. Every rank must see the same ones.
class GRADWIRE_API Dataset {
 public:
  virtual ~Dataset() = default;

  /// The number of samples. It must not change while a Trainer reads them.
  [[nodiscard]] virtual std::int64_t size() const = 0;

  /// The samples at `indices`, in that order. A Trainer calls it ahead of time, on a background thread,
  /// so each call must return tensors that later calls leave alone.
  [[nodiscard]] virtual Batch get(std::span<const std::int64_t> indices) const = 0;
};

/// The samples of one large batch, which it shares and does not copy, unless it is on a GPU.
class GRADWIRE_API MemoryDataset final : public Dataset {
 public:
  explicit MemoryDataset(const Batch& samples);

  [[nodiscard]] std::int64_t size() const override;
  [[nodiscard]] Batch get(std::span<const std::int64_t> indices) const override;

 private:
  Batch samples_;
};

/// How stored values become "x": (value * scale - mean) / deviation.
struct Preprocessing {
  double scale = 1;
  double mean = 0;
  double deviation = 1;
};

/// What a data folder holds. Batches have float32 inputs "x" and targets "y": int64 labels [samples] if they
/// are stored as integers, and float32 otherwise.
struct DataSplits {
  /// The samples to learn from.
  std::shared_ptr<const Dataset> train;
  /// Null if the folder has none.
  std::shared_ptr<const Dataset> test;
  /// The shape of one sample's "x".
  Shape input;
  /// One more than the largest training label, or zero if "y" is not integer.
  std::int64_t classes = 0;
  /// What was done to the stored inputs, and must be done to any that the model sees later.
  Preprocessing preprocessing;
};

/// Reads a folder of IDX or .npy files into memory and checks every sample. Throws IoError, which names the
/// file and the cause. docs/data.md has the names and limits.
GRADWIRE_API DataSplits open_dataset(const std::filesystem::path& folder);

/// The array in a .npy file, in row-major order. Booleans become uint8, 16-bit integers int32 and 16-bit
/// floats float32. Throws IoError.
GRADWIRE_API Tensor load_npy(const std::filesystem::path& file);

}  // namespace gradwire
