#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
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

/// Samples that can only be read in order, and whose number is unknown. They come in chunks that fit in
/// memory. A Trainer shuffles each chunk, and asks it only for this rank's share of each batch, so costly
/// work belongs in the chunk's `get`. Every rank must see the same chunks.
class GRADWIRE_API DataStream {
 public:
  /// What a reader is opened for.
  struct Pass {
    /// Samples in a step, over all ranks. No batch spans two chunks, so a chunk whose size is no multiple of
    /// this ends with a short one.
    std::int64_t batch = 1;
    /// Counted from zero. Unset in an evaluation.
    std::optional<std::int64_t> epoch;
  };

  /// One pass over the samples.
  class GRADWIRE_API Reader {
   public:
    virtual ~Reader() = default;

    /// The next chunk, or null at the end. The one before it has been destroyed by then.
    [[nodiscard]] virtual std::unique_ptr<Dataset> next() = 0;

    /// A digest of all that has been read. Ranks compare it after each chunk, and so does a resumed run.
    [[nodiscard]] virtual std::uint64_t checksum() const { return 0; }
  };

  virtual ~DataStream() = default;

  /// Starts at the first sample. A Trainer calls it, and uses the reader, on a background thread. Equal
  /// passes must give equal chunks, since a run resumes by skipping those that it has trained on.
  [[nodiscard]] virtual std::unique_ptr<Reader> open(const Pass& pass) const = 0;

  /// What is known without reading, such as "2 files of 9000 bytes". Ranks must agree on it, and a run goes
  /// on in mid-epoch only if it is unchanged.
  [[nodiscard]] virtual std::string signature() const { return {}; }
};

/// A stream to learn from, and one to evaluate on.
struct StreamSplits {
  std::shared_ptr<const DataStream> train;
  /// Null if there is none.
  std::shared_ptr<const DataStream> test;
};

/// Text files with a sample a line. Batches have labels "y", float32 [samples] of 0 and 1, and "keys", int64
/// [samples, places], in which -1 marks an empty place.
struct ClickLog : StreamSplits {
  enum class Format : std::uint8_t {
    /// `label index:value ...`. The index is the key, and "values" is float32 in the shape of "keys". There
    /// are as many places as the batch's longest row needs, and at least one.
    libsvm,
    /// A label, numeric columns and categorical columns, with tabs between. "x" is float32 [samples,
    /// numeric_columns] and holds sign(v) * log(1 + |v|). Each categorical column has one place and one key.
    criteo,
  };

  Format format = Format::libsvm;
  /// Both are zero for libsvm.
  std::int64_t numeric_columns = 0;
  std::int64_t categorical_columns = 0;
};

/// What `open_click_log` cannot tell by itself.
struct ClickLogOptions {
  /// A file or folder to evaluate on, in place of any test files beside the training files.
  std::filesystem::path test;
  /// How many of the tab-separated columns after the label are numeric. Lines of 40 fields have 13 unless
  /// this is set, and others need it.
  std::optional<std::int64_t> numeric_columns;
};

/// Opens a file, or a folder of train* and test* files, gzipped or not, and reads no more than their first
/// lines. Throws IoError, and so does a reader that meets a malformed line, with the file and line number.
/// docs/data.md has the formats, the hash and the limits.
GRADWIRE_API ClickLog open_click_log(const std::filesystem::path& path, const ClickLogOptions& options = {});

}  // namespace gradwire
