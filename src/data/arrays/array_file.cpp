#include "data/arrays/array_file.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include <gradwire/arrays.hpp>
#include <gradwire/data.hpp>
#include <gradwire/ops.hpp>

#include "base/fail.hpp"
#include "base/storage.hpp"
#include "data/arrays/idx.hpp"
#include "data/arrays/npy.hpp"
#include "data/gzip_reader.hpp"
#include "data/unicode.hpp"

namespace gradwire {
namespace {

StoredArray first_rows(StoredArray array, std::int64_t rows) {
  array.shape = array.shape.with(0, rows);
  return array;
}

class NpyFile final : public ArrayFile {
 public:
  explicit NpyFile(const std::filesystem::path& path)
      : path_(path), input_(storage::open_file(path)), layout_(read_npy_layout(*input_)) {}

  [[nodiscard]] const Shape& shape() const override { return layout_.array.shape; }

  Tensor rows(std::int64_t begin, std::int64_t end) override {
    if (layout_.fortran_order) {
      if (!whole_.defined()) whole_ = load_npy(path_);
      return slice(whole_, 0, begin, end).clone();
    }
    const std::uint64_t offset = layout_.offset + first_rows(layout_.array, begin).bytes();
    return first_rows(layout_.array, end - begin).read([&](std::span<std::byte> into) {
      input_->read(offset, into);
    });
  }

 private:
  std::filesystem::path path_;
  std::unique_ptr<storage::InputFile> input_;
  NpyLayout layout_;
  Tensor whole_;
};

class IdxFile final : public ArrayFile {
 public:
  explicit IdxFile(const std::filesystem::path& path)
      : path_(path), input_(path), array_(read_idx_header(*input_)) {}

  [[nodiscard]] const Shape& shape() const override { return array_.shape; }

  Tensor rows(std::int64_t begin, std::int64_t end) override {
    return storage::blaming(path_, [&] {
      seek(first_rows(array_, begin).bytes());
      Tensor values = first_rows(array_, end - begin).read([&](std::span<std::byte> into) { read(into); });
      // Reading on to the end also makes zlib verify the checksum.
      if (std::byte extra{}; end == shape()[0] && input_->read({&extra, 1}) > 0) fail("the file is too long");
      return values;
    });
  }

 private:
  void seek(std::uint64_t position) {
    if (position < position_) {
      read_idx_header(input_.emplace(path_));
      position_ = 0;
    }
    std::vector<std::byte> passed(std::min<std::uint64_t>(position - position_, 1 << 16));
    while (position_ < position) read(std::span{passed}.first(std::min(passed.size(), position - position_)));
  }

  void read(std::span<std::byte> into) {
    const std::size_t count = input_->read(into);
    position_ += count;
    if (count < into.size()) array_.require_bytes(position_);
  }

  std::filesystem::path path_;
  std::optional<GzipReader> input_;
  StoredArray array_;
  /// In bytes after the header.
  std::uint64_t position_ = 0;
};

}  // namespace

std::unique_ptr<ArrayFile> open_array(const std::filesystem::path& file) {
  return storage::blaming(file, [&]() -> std::unique_ptr<ArrayFile> {
    if (in_lower_case(file.string()).ends_with(".npy")) return std::make_unique<NpyFile>(file);
    return std::make_unique<IdxFile>(file);
  });
}

}  // namespace gradwire
