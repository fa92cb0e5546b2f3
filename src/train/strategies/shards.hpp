#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "train/step/arenas.hpp"

namespace gradwire::train {

/// Which rank owns which elements of an arena.
///
/// The arena is cut into stripes, which are the buckets of a model with nothing frozen, and each stripe into
/// a block for each rank. So each bucket is shared out evenly, and freezing moves no element to another rank.
/// A rank's blocks, back to back, are its shard.
class Shards {
 public:
  /// A range of the arena that lies within one stripe.
  struct Cut {
    Extent extent;
    /// How many of its elements each rank owns, in the order in which they lie.
    std::vector<std::size_t> counts;
    /// This rank's, and where they start in its shard.
    Extent own;
    std::size_t in_shard = 0;
  };

  /// The stripes tile the arena in order, and each divides by `ranks`.
  Shards(std::vector<Extent> stripes, int rank, int ranks);

  /// The elements of each rank.
  [[nodiscard]] std::size_t size() const { return stripes_.empty() ? 0 : stripes_.back().end() / ranks_; }

  /// Cuts a range at the stripes' edges.
  [[nodiscard]] std::vector<Cut> cut(Extent extent) const;

 private:
  std::vector<Extent> stripes_;
  std::size_t rank_;
  std::size_t ranks_;
};

}  // namespace gradwire::train
