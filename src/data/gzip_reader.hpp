#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/storage.hpp"

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's name

namespace gradwire {

/// A file's bytes in order, inflated if it is gzipped, whatever its name. It may have several gzip members.
class GzipReader {
 public:
  explicit GzipReader(const storage::Path& file);
  ~GzipReader();
  GzipReader(const GzipReader&) = delete;
  GzipReader& operator=(const GzipReader&) = delete;

  [[nodiscard]] bool compressed() const { return inflater_ != nullptr; }
  [[nodiscard]] std::uint64_t stored_bytes() const { return file_->size(); }
  /// Of those, the ones that are yet to be read.
  [[nodiscard]] std::uint64_t stored_bytes_left() const { return file_->size() - offset_; }

  /// Fills `into`, and returns fewer bytes only at the end of a sound file. Damage is an InvalidArgument
  /// that does not name the file; see `storage::blaming`.
  std::size_t read(std::span<std::byte> into);

 private:
  std::size_t read_stored(std::span<std::byte> into);
  std::size_t read_inflated(std::span<std::byte> into);

  std::unique_ptr<storage::InputFile> file_;
  std::uint64_t offset_ = 0;
  std::unique_ptr<z_stream_s> inflater_;
  std::vector<std::byte> input_;
  bool within_member_ = false;
};

}  // namespace gradwire
