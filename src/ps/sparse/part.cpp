#include "ps/sparse/part.hpp"

#include <cstring>
#include <string>

#include "base/fail.hpp"
#include "ps/sparse/record.hpp"

namespace gradwire::ps {
namespace {

enum class Kind : bool { row, candidate };

/// One field of all rows' records, or of all candidates'.
struct Column {
  std::string name;
  DType dtype;
  std::size_t offset;
  /// Zero for a single number.
  std::int64_t width = 0;

  [[nodiscard]] std::size_t bytes() const { return size_of(dtype) * (width != 0 ? width : 1); }
  [[nodiscard]] Shape shape(std::int64_t count) const {
    return width != 0 ? Shape{count, width} : Shape{count};
  }
};

std::string name_in(Kind kind, const std::string& field) {
  return kind == Kind::row ? field : "candidate_" + field;
}

std::vector<Column> columns_of(Kind kind, const SparseOptions& options, bool has_stamps) {
  std::vector<Column> columns{{name_in(kind, "keys"), DType::uint64, offsetof(RecordHead, key)}};
  if (has_stamps) columns.push_back({name_in(kind, "stamps"), DType::int64, offsetof(RecordHead, stamp)});
  if (kind == Kind::candidate) {
    columns.push_back({name_in(kind, "counts"), DType::int64, offsetof(RecordHead, count)});
    return columns;
  }
  columns.push_back({"rows", DType::float32, sizeof(RecordHead), options.width});
  for (const std::string_view name : state_names(options.optimizer)) {
    const std::size_t offset = columns.back().offset + columns.back().bytes();
    columns.push_back({fmt::format("optimizer/{}", name), DType::float32, offset, options.width});
  }
  return columns;
}

Kind kind_of(const std::byte* record) {
  return load<RecordHead>(record).count == 0 ? Kind::row : Kind::candidate;
}

const Tensor& tensor_named(const Safetensors& part, const std::string& name) {
  const auto found = part.tensors.find(name);
  if (found == part.tensors.end()) fail("it has no tensor '{}'", name);
  return found->second;
}

const std::byte* values_of(const Safetensors& part, const Column& column, std::int64_t count) {
  const Tensor& tensor = tensor_named(part, column.name);
  if (tensor.dtype() != column.dtype || tensor.shape() != column.shape(count)) {
    fail("its tensor '{}' is {} {}, and should be {} {}", column.name, to_string(tensor.dtype()),
         to_string(tensor.shape()), to_string(column.dtype), to_string(column.shape(count)));
  }
  return tensor.bytes().data();
}

}  // namespace

Safetensors part_of(std::span<const std::byte> records, const SparseOptions& options) {
  const std::size_t size = record_bytes(options);
  Safetensors part;
  for (const Kind kind : {Kind::row, Kind::candidate}) {
    if (kind == Kind::candidate && options.admit_at == 1) continue;
    std::vector<const std::byte*> chosen;
    for (std::size_t at = 0; at < records.size(); at += size) {
      if (kind_of(&records[at]) == kind) chosen.push_back(&records[at]);
    }
    for (const Column& column : columns_of(kind, options, options.max_age > 0)) {
      const Tensor& tensor = part.tensors[column.name] =
          Tensor::empty(column.shape(std::ssize(chosen)), column.dtype, Device::cpu());
      std::byte* const values = tensor.bytes().data();
      const std::size_t bytes = column.bytes();
      for (std::size_t i = 0; i < chosen.size(); ++i)
        std::memcpy(values + i * bytes, chosen[i] + column.offset, bytes);
    }
  }
  return part;
}

std::vector<std::byte> records_of(const Safetensors& part, const SparseOptions& options, std::int64_t steps) {
  const std::size_t size = record_bytes(options);
  std::vector<std::byte> records;
  for (const Kind kind : {Kind::row, Kind::candidate}) {
    if (kind == Kind::candidate && !part.tensors.contains(name_in(kind, "keys"))) continue;
    const std::int64_t count = tensor_named(part, name_in(kind, "keys")).shape().elements();
    const std::size_t first = records.size();
    records.resize(first + count * size);
    for (std::size_t at = first; at < records.size(); at += size)
      store(RecordHead{.stamp = steps}, &records[at]);
    for (const Column& column : columns_of(kind, options, part.tensors.contains(name_in(kind, "stamps")))) {
      const std::byte* values = values_of(part, column, count);
      const std::size_t bytes = column.bytes();
      for (std::size_t at = first; at < records.size(); at += size, values += bytes) {
        std::memcpy(&records[at + column.offset], values, bytes);
      }
    }
  }
  return records;
}

}  // namespace gradwire::ps
