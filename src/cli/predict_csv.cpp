// The rounds of CSV files. One holds rows of one file: its name, their lines, and each field's name and
// bytes.

#include <algorithm>
#include <cstring>
#include <iterator>
#include <optional>

#include <gradwire/csv.hpp>

#include "base/log.hpp"
#include "base/storage.hpp"
#include "cli/predict_lines.hpp"
#include "cli/predict_rounds.hpp"
#include "data/csv/file_sets.hpp"

namespace gradwire::cli {
namespace {

std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Texts pack(const std::string& file, const CsvReader::Rows& rows) {
  Texts texts{file, text_of(std::as_bytes(std::span{rows.lines}))};
  for (const auto& [name, tensor] : rows.batch.fields())
    texts.insert(texts.end(), {name, text_of(tensor.bytes())});
  return texts;
}

CsvReader::Rows unpack(const Texts& texts) {
  CsvReader::Rows rows{.lines = std::vector<std::int64_t>(texts.at(1).size() / sizeof(std::int64_t))};
  std::memcpy(rows.lines.data(), texts[1].data(), texts[1].size());
  const std::int64_t count = std::ssize(rows.lines);
  for (std::size_t at = 2; at + 2 <= texts.size(); at += 2) {
    const std::string& bytes = texts[at + 1];
    const DType dtype = texts[at] == "x" ? DType::float32 : DType::int64;
    const auto width = static_cast<std::int64_t>(bytes.size() / size_of(dtype)) / count;
    const Tensor field = Tensor::empty({count, width}, dtype, Device::cpu());
    std::memcpy(field.bytes().data(), bytes.data(), bytes.size());
    rows.batch.add(texts[at], field);
  }
  return rows;
}

/// Fewer rows if they are very wide, or have very many classes.
std::int64_t micro_batch_for(const Columns& columns) {
  const std::int64_t values = std::ssize(columns.inputs) + std::ssize(columns.label.categories);
  return std::clamp<std::int64_t>((1 << 20) / values, 1, 1024);
}

class RowRounds final : public Rounds {
 public:
  RowRounds(const PredictArguments& arguments, const LoadedModel& model)
      : model_(model),
        columns_(model.config().columns),
        format_(arguments.format),
        micro_batch_(arguments.micro_batch.value_or(micro_batch_for(columns_))),
        writer_(arguments.top_k, model.labels()) {}

  void list(std::span<const std::string> paths) override {
    for (const std::string& path : paths) std::ranges::move(csv::files_at(path), std::back_inserter(files_));
  }

  [[nodiscard]] bool reads(const std::filesystem::path& file) const override {
    return std::ranges::any_of(files_, [&](const std::string& own) { return storage::are_same(own, file); });
  }

  Round deal(int workers) override {
    for (; current_ < files_.size(); ++current_) {
      const bool is_new = !reader_;
      if (is_new) reader_.emplace(files_[current_], columns_, format_);
      const CsvReader::Rows rows = reader_->next(micro_batch_ * workers);
      if (!rows.lines.empty())
        return {pack(files_[current_], rows),
                static_cast<double>(current_) / static_cast<double>(files_.size())};
      if (is_new) log(LogLevel::warning, "{} has no rows to predict", files_[current_]);
      reader_.reset();
    }
    return {};
  }

  Answers answer(const Texts& inputs, Seat seat) override {
    const CsvReader::Rows round = unpack(inputs);
    const std::span<const std::int64_t> lines = seat.share_of(std::span{round.lines});
    if (lines.empty()) return {};
    const std::int64_t first = lines.data() - round.lines.data();
    const Tensor outputs = model_.outputs(round.batch.slice(first, first + std::ssize(lines)));
    const std::span<const float> values = outputs.values();
    const std::size_t width = values.size() / lines.size();
    for (std::size_t at = 0; at < lines.size(); ++at) {
      const Place place{.file = inputs.front(), .line = lines[at]};
      if (columns_.label.kind == Column::Kind::number) {
        writer_.add_value(place, values[at], columns_.label);
      } else {
        writer_.add_classes(place, values.subspan(at * width, width));
      }
    }
    return {.lines = writer_.take(), .answered = std::ssize(lines)};
  }

 private:
  const LoadedModel& model_;
  const Columns& columns_;
  const CsvFormat& format_;
  std::int64_t micro_batch_;
  LineWriter writer_;
  std::vector<std::string> files_;
  std::size_t current_ = 0;
  std::optional<CsvReader> reader_;
};

}  // namespace

std::unique_ptr<Rounds> rounds_of_rows(const PredictArguments& arguments, const LoadedModel& model) {
  return std::make_unique<RowRounds>(arguments, model);
}

}  // namespace gradwire::cli
