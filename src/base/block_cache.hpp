#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <gradwire/export.hpp>

namespace gradwire {

/// Keeps freed blocks of memory, so that a steady step takes none from the system. Safe from any thread.
class GRADWIRE_API BlockCache {
 public:
  struct Source {
    /// Null if there is not enough.
    std::function<void*(std::size_t size)> take;
    std::function<void(const std::vector<void*>& blocks)> release;
    /// For the error: where the memory is, such as "on cuda:0, which has 12 MiB free".
    std::function<std::string()> describe;
  };

  /// Blocks are interchangeable within a kind.
  struct Kind {
    std::size_t size;
    const void* pool = nullptr;

    // NOLINTNEXTLINE(modernize-use-nullptr): it takes the comparisons with 0 for pointers
    auto operator<=>(const Kind&) const = default;
  };

  explicit BlockCache(Source source) : source_(std::move(source)) {}

  /// Rounds up to one of eight sizes an octave, so that batches of similar size share blocks.
  static std::size_t size_class(std::size_t bytes, std::size_t unit);

  /// Throws OutOfMemory.
  void* take(Kind kind);
  void give_back(void* block, Kind kind);

  /// For a block that its user has freed instead of giving it back.
  void forget(Kind kind);

 private:
  void trim();

  Source source_;
  std::mutex mutex_;
  std::map<Kind, std::vector<void*>> idle_;
  std::size_t idle_bytes_ = 0;
  std::size_t used_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
};

/// "1.50 GiB"
GRADWIRE_API std::string bytes_text(std::size_t bytes);

}  // namespace gradwire
