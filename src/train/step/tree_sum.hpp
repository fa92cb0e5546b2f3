#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <gradwire/communicator.hpp>

#include "accord/failure_relay.hpp"
#include "data/order.hpp"
#include "train/step/arenas.hpp"

namespace gradwire::train {

/// Adds up numbered arrays, with the same bits however they are shared out among the ranks.
///
/// The additions are those of one binary tree over the numbers: ((0 + 1) + (2 + 3)) + 4. A rank has
/// consecutive terms, and adds up the subtrees that they fill. Then each rank finishes the tree for its own
/// block of the elements, and the blocks are gathered. T is float or double.
template <class T>
class TreeSum {
 public:
  /// `total` will get the sums, and serves as working memory before.
  TreeSum(Communicator& world, FailureRelay& failures, std::span<T> total)
      : world_(world), failures_(failures), total_(total) {}

  /// Starts a sum of the elements in `extents`, for which each rank has the terms in its range. The ranges
  /// are consecutive from zero. All ranks call it together.
  void begin(std::span<const Range> terms, std::vector<Extent> extents);

  /// Where this rank's next term is to be written, before `add`. Elements that no term ever writes are zero.
  [[nodiscard]] std::span<T> next() const { return array(own_.size()); }
  void add();

  /// Leaves the sum in `total` on all ranks, which call it together.
  void finish();

 private:
  [[nodiscard]] std::span<T> array(std::size_t number) const;
  [[nodiscard]] std::size_t block_size() const;
  void reserve(std::size_t arrays);
  void finish(Extent chunk);

  Communicator& world_;
  FailureRelay& failures_;
  std::span<T> total_;
  /// All arrays but the first, and then for each array a block from each rank.
  RegisteredMemory memory_;
  std::size_t arrays_ = 0;

  std::vector<Extent> extents_;
  std::int64_t terms_ = 0;
  /// For each rank, the subtrees that it will have in the end.
  std::vector<std::vector<Range>> subtrees_;
  /// The subtree in each array so far.
  std::vector<Range> own_;
  std::int64_t next_term_ = 0;
};

}  // namespace gradwire::train
