#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <gradwire/communicator.hpp>

namespace gradwire::train {

/// The area under the ROC curve, in bounded memory.
///
/// Each distinct score has a bin that counts its labels. If that makes too many, all scores lose as few of
/// their low bits as it takes. So the bins are fine wherever the scores lie, and depend on the set of scores
/// alone: not on their order, nor on which rank saw which.
class AucHistogram {
 public:
  static constexpr std::size_t max_bins = std::size_t{1} << 20U;

  /// Throws if a label is neither 0 nor 1. There is one for each score.
  void add(std::span<const float> scores, std::span<const float> labels);

  /// The area for all ranks' scores, or nothing if none has any. Ties count half. NaN if a score is NaN or
  /// only one class occurs. All ranks call it together.
  std::optional<double> combine(Communicator& world);

 private:
  struct Bin {
    std::uint64_t key;
    std::int64_t negatives;
    std::int64_t positives;
  };

  void bin_pending();
  /// Also joins the bins whose keys are then equal.
  void drop_bits(int bits);
  /// The sorted keys of all ranks' bins. It drops as many bits as those need.
  std::vector<std::uint64_t> agree_on_keys(Communicator& world);

  /// Sorted by key.
  std::vector<Bin> bins_;
  int dropped_bits_ = 0;
  /// Each a whole key, and the label in the lowest bit.
  std::vector<std::uint64_t> pending_;
  bool saw_nan_ = false;
};

}  // namespace gradwire::train
