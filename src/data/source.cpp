#include "data/source.hpp"

#include <utility>

#include "base/fail.hpp"

namespace gradwire {
namespace {

class BorrowedDataset final : public Dataset {
 public:
  explicit BorrowedDataset(const Dataset& dataset) : dataset_(dataset) {}

  [[nodiscard]] std::int64_t size() const override { return dataset_.size(); }
  [[nodiscard]] Batch get(std::span<const std::int64_t> indices) const override {
    return dataset_.get(indices);
  }

 private:
  const Dataset& dataset_;
};

class OneChunk final : public DataStream::Reader {
 public:
  explicit OneChunk(const Dataset& dataset) : chunk_(std::make_unique<BorrowedDataset>(dataset)) {}

  [[nodiscard]] std::unique_ptr<Dataset> next() override { return std::exchange(chunk_, nullptr); }

 private:
  std::unique_ptr<Dataset> chunk_;
};

}  // namespace

std::unique_ptr<DataStream::Reader> Source::open(const DataStream::Pass& pass) const {
  if (dataset_ != nullptr) return std::make_unique<OneChunk>(*dataset_);
  std::unique_ptr<DataStream::Reader> reader = stream_->open(pass);
  if (!reader) fail("DataStream::open returned no reader");
  return reader;
}

}  // namespace gradwire
