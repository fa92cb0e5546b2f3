#include "data/clicks/stream.hpp"

#include <zlib.h>

#include <future>
#include <optional>
#include <string>
#include <utility>

#include "base/thread.hpp"
#include "data/indices.hpp"

namespace gradwire::clicks {
namespace {

/// A chunk ends with the batch that reaches either bound. The order of training depends on them, so a run
/// that was saved in mid-epoch resumes only with the same.
constexpr std::int64_t chunk_lines = 65'536;
constexpr std::size_t chunk_bytes = std::size_t{32} << 20U;

/// What a stream shares with its readers and chunks, which may outlive it.
struct Log {
  std::vector<storage::Path> files;
  Parser parser;
};

/// Lines that own their text.
class StoredLines {
 public:
  void clear() {
    text_.clear();
    entries_.clear();
  }

  void add(const Line& line) {
    entries_.push_back(
        {text_.size(), static_cast<std::uint32_t>(line.text.size()), line.positive, line.place});
    text_.append(line.text) += '\n';
  }

  [[nodiscard]] std::int64_t size() const { return std::ssize(entries_); }
  [[nodiscard]] std::string_view text() const { return text_; }
  Line operator[](std::int64_t index) const {
    const Entry& entry = entries_[index];
    return {{text_.data() + entry.offset, entry.length}, entry.place, entry.positive};
  }

 private:
  struct Entry {
    std::size_t offset;
    std::uint32_t length;
    bool positive;
    Place place;
  };

  std::string text_;
  std::vector<Entry> entries_;
};

class Chunk final : public Dataset {
 public:
  Chunk(std::shared_ptr<const Log> log, std::shared_ptr<const StoredLines> lines)
      : log_(std::move(log)), lines_(std::move(lines)) {}

  [[nodiscard]] std::int64_t size() const override { return lines_->size(); }

  [[nodiscard]] Batch get(std::span<const std::int64_t> indices) const override {
    require_indices_below(size(), indices);
    const Tensor labels = Tensor::empty({std::ssize(indices)}, DType::float32, Device::cpu());
    float* label = labels.values().data();
    std::vector<Line> lines;
    lines.reserve(indices.size());
    for (const std::int64_t index : indices) {
      lines.push_back((*lines_)[index]);
      __builtin_prefetch(lines.back().text.data());
      *label++ = lines.back().positive ? 1 : 0;
    }
    Batch batch = log_->parser(lines);
    batch.add("y", labels);
    return batch;
  }

 private:
  std::shared_ptr<const Log> log_;
  std::shared_ptr<const StoredLines> lines_;
};

/// Reads a chunk on a thread of its own while the one before is in use. Otherwise training would stall at
/// each chunk, since inflating one takes longer than the Loader's few batches last.
class ChunkReader final : public DataStream::Reader {
 public:
  ChunkReader(std::shared_ptr<const Log> log, std::int64_t batch) : log_(std::move(log)), batch_(batch) {
    if (batch < 1) fail("DataStream::open: batch is {}, and must be at least 1", batch);
    read_ahead();
  }

  [[nodiscard]] std::unique_ptr<Dataset> next() override {
    checksum_ = ahead_.get();  // throws again on each call, so that no line is passed over
    if (filling_->size() == 0) return nullptr;
    std::swap(in_use_, filling_);
    read_ahead();
    return std::make_unique<Chunk>(log_, in_use_);
  }

  [[nodiscard]] std::uint64_t checksum() const override { return checksum_; }

 private:
  void read_ahead() {
    if (filling_.use_count() != 1) filling_ = std::make_shared<StoredLines>();
    const SignalsBlocked for_the_host;
    ahead_ = std::async(std::launch::async, [this, before = checksum_]() -> std::uint64_t {
      fill(*filling_);
      const std::string_view text = filling_->text();
      return crc32_z(before, reinterpret_cast<const Bytef*>(text.data()), text.size());
    });
  }

  void fill(StoredLines& lines) {
    lines.clear();
    while ((lines.size() < chunk_lines && lines.text().size() < chunk_bytes) || lines.size() % batch_ != 0) {
      if (const std::optional<Line> line = file_ ? file_->next() : std::nullopt) {
        lines.add(*line);
      } else if (files_opened_ < log_->files.size()) {
        file_.emplace(log_->files[files_opened_++]);
      } else {
        return;
      }
    }
  }

  const std::shared_ptr<const Log> log_;
  const std::int64_t batch_;
  std::uint64_t checksum_ = 0;
  /// The two take turns, unless a chunk is still held.
  std::shared_ptr<StoredLines> in_use_;
  std::shared_ptr<StoredLines> filling_;
  std::size_t files_opened_ = 0;
  std::optional<LineReader> file_;
  /// The checksum up to the end of `filling_`. It goes first, and waits for the thread.
  std::shared_future<std::uint64_t> ahead_;
};

class LineStream final : public DataStream {
 public:
  explicit LineStream(Log log) : log_(std::make_shared<Log>(std::move(log))) {}

  [[nodiscard]] std::unique_ptr<Reader> open(const Pass& pass) const override {
    return std::make_unique<ChunkReader>(log_, pass.batch);
  }

  [[nodiscard]] std::string signature() const override {
    std::uint64_t bytes = 0;
    for (const storage::Path& file : log_->files) bytes += storage::open_file(file)->size();
    return fmt::format("{} bytes in {} file{}", bytes, log_->files.size(),
                       log_->files.size() == 1 ? "" : "s");
  }

 private:
  std::shared_ptr<const Log> log_;
};

}  // namespace

std::shared_ptr<const DataStream> stream_of_lines(std::vector<storage::Path> files, Parser parser) {
  return std::make_shared<LineStream>(Log{std::move(files), std::move(parser)});
}

}  // namespace gradwire::clicks
