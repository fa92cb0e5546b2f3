#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "ps/sparse/rules.hpp"
#include "ps/update.hpp"

namespace gradwire::ps {

/// One server's part of a sparse table. The same changes in the same order leave the same bits, and reading
/// changes nothing: that is what keeps a replica equal.
///
/// The keys of one call are distinct. A call that throws, as with OutOfMemory, has changed no row.
///
/// The shard's clock is the newest step that `update`, `commit` or `restore` has named, even in vain. It is
/// what an updated key is stamped with. A key is forgotten once the step before the clock, or a reader's
/// `steps`, is more than `max_age` past its stamp. When its memory is reclaimed shows only in `counts`.
class SparseShard {
 public:
  /// Throws InvalidArgument.
  explicit SparseShard(const SparseOptions& options);
  ~SparseShard();

  /// As a worker sees them after `steps` steps. A key without a row reads as it would start.
  void read(std::span<const Key> keys, std::int64_t steps, float* rows) const;

  void update(std::span<const Key> keys, const float* gradients, const Update& update);

  /// Adds to the sum of this round, and drops that of any other. It finds the memory that `commit` needs.
  void stage(std::uint64_t round, std::span<const Key> keys, const float* gradients);

  /// The squared norm of that sum.
  [[nodiscard]] double staged_squares(std::uint64_t round) const;

  /// Applies and drops the sum, if it is this round's. So a second call does nothing.
  void commit(std::uint64_t round, const Update& update);

  [[nodiscard]] SparseCounts counts() const;

  /// Fills `room` with whole records of the keys that are alive after `steps` steps, and returns the bytes
  /// written. `cursor` starts at zero, moves on, and is zero again after the last.
  std::size_t scan(std::uint64_t& cursor, std::int64_t steps, std::span<std::byte> room) const;

  /// Takes in records of `scan`, from a shard of any table of the same width and kind of optimizer. They
  /// replace what their keys had, and a staged sum is dropped.
  void restore(std::span<const std::byte> records);

  void clear();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gradwire::ps
