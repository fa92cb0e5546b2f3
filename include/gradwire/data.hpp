#pragma once

// What a Trainer reads: batches, and the two kinds of source that they come from.

#include <cstdint>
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

}  // namespace gradwire
