#include "data/csv/batches.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/indices.hpp"

namespace gradwire::csv {
namespace {

/// Beyond any training row of a set of under 10^12, and far from where float32 overflows inside a model.
constexpr double max_deviations = 1e6;

class StoredRows final : public Dataset {
 public:
  StoredRows(RowStore rows, std::shared_ptr<const BatchMaker> maker)
      : rows_(std::move(rows)), maker_(std::move(maker)) {}

  [[nodiscard]] std::int64_t size() const override { return rows_.size(); }

  [[nodiscard]] Batch get(std::span<const std::int64_t> indices) const override {
    require_indices_below(size(), indices);
    const std::size_t width = rows_.width();
    std::vector<Cell> cells(indices.size() * width);
    for (std::size_t row = 0; row < indices.size(); ++row)
      rows_.read(indices[row], std::span{cells}.subspan(row * width, width));
    return maker_->make(cells, width);
  }

 private:
  RowStore rows_;
  std::shared_ptr<const BatchMaker> maker_;
};

/// Calls `fill` with each row, and with a pointer that it advances past what it writes.
template <class T>
Tensor tensor_of(const Shape& shape, std::span<const Cell> rows, std::size_t width, const auto& fill) {
  Tensor tensor = Tensor::empty(shape, dtype_of<T>, Device::cpu());
  T* out = tensor.values<T>().data();
  for (std::size_t first = 0; first < rows.size(); first += width) fill(&rows[first], out);
  return tensor;
}

}  // namespace

BatchMaker::Field::Field(const Column& column, CellCode code)
    : code(std::move(code)),
      is_number(column.kind == Column::Kind::number),
      mean(column.mean),
      deviation(column.deviation),
      place_of_missing(!column.categories.empty() && column.categories[0].empty() ? 0 : -1) {}

float BatchMaker::Field::number(const Cell* row) const {
  const Cell cell = row[code.cell];
  if (std::isnan(cell)) return 0;
  return static_cast<float>(std::clamp(standardised(cell, mean, deviation), -max_deviations, max_deviations));
}

std::int64_t BatchMaker::Field::place(const Cell* row) const {
  const Cell cell = row[code.cell];
  if (std::isnan(cell)) return place_of_missing;
  if (!code.values.empty()) return std::ranges::find(code.values, cell) - code.values.begin();
  const auto id = static_cast<std::int64_t>(cell);
  return id < 0 || code.places.empty() ? id : code.places[id];
}

BatchMaker::BatchMaker(const Columns& columns, std::vector<CellCode> inputs, std::optional<CellCode> label) {
  auto code = inputs.begin();
  for (const Column& column : columns.inputs) {
    if (column.kind == Column::Kind::ignored) continue;
    const bool is_number = column.kind == Column::Kind::number;
    if (is_number && column.has_gaps) cells_with_gaps_.push_back(code->cell);
    (is_number ? numbers_ : texts_).emplace_back(column, std::move(*code++));
  }
  if (label) label_.emplace(columns.label, std::move(*label));
}

Batch BatchMaker::make(std::span<const Cell> rows, std::size_t width) const {
  const auto count = static_cast<std::int64_t>(rows.size() / width);
  Batch batch;
  if (!numbers_.empty()) {
    const Shape shape{count, std::ssize(numbers_) + std::ssize(cells_with_gaps_)};
    batch.add("x", tensor_of<float>(shape, rows, width, [&](const Cell* row, float*& out) {
                for (const Field& field : numbers_) *out++ = field.number(row);
                for (const std::size_t cell : cells_with_gaps_) *out++ = std::isnan(row[cell]) ? 1 : 0;
              }));
  }
  if (!texts_.empty()) {
    const Shape shape{count, std::ssize(texts_)};
    batch.add("categories",
              tensor_of<std::int64_t>(shape, rows, width, [&](const Cell* row, std::int64_t*& out) {
                for (const Field& field : texts_) *out++ = 1 + field.place(row);
              }));
  }
  if (label_) {
    const auto quantity = [&](const Cell* row, float*& out) { *out++ = label_->number(row); };
    const auto class_of = [&](const Cell* row, std::int64_t*& out) { *out++ = label_->place(row); };
    batch.add("y", label_->is_number ? tensor_of<float>({count}, rows, width, quantity)
                                     : tensor_of<std::int64_t>({count}, rows, width, class_of));
  }
  return batch;
}

std::shared_ptr<const Dataset> dataset_of(RowStore rows, std::shared_ptr<const BatchMaker> maker) {
  return std::make_shared<StoredRows>(std::move(rows), std::move(maker));
}

}  // namespace gradwire::csv
