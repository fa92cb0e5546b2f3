#include "data/csv/row_store.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/fail.hpp"
#include "base/memory_room.hpp"
#include "base/settings.hpp"

namespace gradwire::csv {
namespace {

constexpr std::size_t block_bytes = 1 << 20;

/// They take memory as they are written. With small pages, that is a third of the time for short fields.
std::unique_ptr<Cell[]> untouched_cells(std::size_t count) {
  constexpr std::size_t huge_page = 2 << 20;
  auto cells = std::make_unique_for_overwrite<Cell[]>(count);
  void* start = cells.get();
  std::size_t bytes = count * sizeof(Cell);
  if (std::align(huge_page, huge_page, start, bytes) != nullptr)
    ::madvise(start, bytes - bytes % huge_page, MADV_HUGEPAGE);
  return cells;
}

bool is_memory(const std::string& folder) {
  struct statfs system {};
  return ::statfs(folder.c_str(), &system) == 0 &&
         (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

std::string temporary_folder() {
  if (const auto chosen = environment("TMPDIR")) return *chosen;
  return is_memory("/tmp") && ::access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

[[noreturn]] void fail_to_spill(const std::string& folder, const std::string& cause) {
  fail<IoError>(
      "the rows are too many for memory, and cannot go to a temporary file in {}: {}. Set TMPDIR to a "
      "folder on a disk with room for 8 bytes a value",
      folder, cause);
}

}  // namespace

RowStore::RowStore(std::size_t width, std::uint64_t memory_bytes)
    : width_(width),
      block_rows_(std::max<std::int64_t>(1, block_bytes / (width * sizeof(Cell)))),
      kept_rows_(static_cast<std::int64_t>(memory_bytes / (width * sizeof(Cell)))) {}

std::span<Cell> RowStore::append() {
  if (!cells_) cells_ = untouched_cells((kept_rows_ + block_rows_) * width_);
  if (size_ - spilled_rows_ == kept_rows_ + block_rows_) spill();
  return {&cells_[(size_++ - spilled_rows_) * width_], width_};
}

void RowStore::open_file() {
  folder_ = temporary_folder();
  is_folder_memory_ = is_memory(folder_);
  std::string name = folder_ + "/gradwire-rows-XXXXXX";
  file_ = Descriptor::open([&] { return ::mkostemp(name.data(), O_CLOEXEC); });
  if (!file_) fail_to_spill(folder_, errno_text());
  ::unlink(name.c_str());
}

void RowStore::spill() {
  if (!file_) open_file();
  std::span<const std::byte> rest =
      std::as_bytes(std::span{&cells_[kept_rows_ * width_], block_rows_ * width_});
  if (is_folder_memory_ && memory_room().bytes < rest.size())
    fail_to_spill(folder_, "that folder is itself in memory");
  while (!rest.empty()) {
    const ssize_t written = ::write(file_.get(), rest.data(), rest.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) fail_to_spill(folder_, errno_text());
    rest = rest.subspan(written);
  }
  spilled_rows_ += block_rows_;
}

void RowStore::read(std::int64_t row, std::span<Cell> into) const {
  if (row < kept_rows_ || row >= kept_rows_ + spilled_rows_) {
    std::copy_n(&cells_[(row < kept_rows_ ? row : row - spilled_rows_) * width_], width_, into.begin());
    return;
  }
  std::span<std::byte> rest = std::as_writable_bytes(into);
  const off_t end = (row + 1 - kept_rows_) * std::ssize(rest);
  while (!rest.empty()) {
    const ssize_t count = ::pread(file_.get(), rest.data(), rest.size(), end - std::ssize(rest));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail<IoError>("cannot read the rows' temporary file in {}: {}", folder_, errno_text());
    rest = rest.subspan(count);
  }
}

}  // namespace gradwire::csv
