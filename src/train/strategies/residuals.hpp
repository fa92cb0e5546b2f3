#pragma once

// What rounding has kept out of the updates so far, in units of the mean gradient. Only the sum over
// the ranks has a meaning: whichever rank holds a part adds it to its next gradient.
//
// Between runs, a parameter's residuals are the rows of a [rows, elements] tensor under its name.

#include <cstdint>
#include <span>
#include <vector>

#include "accord/failure_relay.hpp"
#include "train/strategies/updater.hpp"

namespace gradwire::train {

/// Up to this many ranks have a row each. Further ones are added in, which bounds a checkpoint's size.
inline constexpr int most_residual_rows = 8;

/// One rank's, in a run with error feedback. A step writes new ones beside the old, which count until
/// `commit`.
class Residuals {
 public:
  explicit Residuals(const Arenas& arenas);

  /// For coding the arena from `offset` on, in a step of this total weight.
  [[nodiscard]] kernels::Encode::Residual at(std::int64_t offset, double weight) const;
  void note_sent(const Bucket& bucket);

  /// Takes the new residuals of the parameters that are updated.
  void commit(const Update& update);

  /// These two are as in Updater.
  [[nodiscard]] std::vector<NamedTensor> gather(Communicator& world, FailureRelay& failures) const;
  void scatter(Communicator& world, FailureRelay& failures, std::span<const NamedTensor> rows);

 private:
  const Arenas& arenas_;
  Tensor current_;
  Tensor next_;
  /// For each parameter, whether the two may differ.
  std::vector<bool> differs_;
};

/// The residuals of a checkpoint, in a run without error feedback. Every rank has their sum, until it has
/// gone into its parameter's next update.
class Leftovers {
 public:
  explicit Leftovers(const Arenas& arenas) : arenas_(arenas), sums_(arenas.size()) {}

  /// Adds them to the summed gradients of the parameters that are about to be updated.
  void spend(const Update& update);

  /// Those that are left, in one row each.
  [[nodiscard]] std::vector<NamedTensor> rows() const;
  void spread(Communicator& world, FailureRelay& failures, std::span<const NamedTensor> rows);

 private:
  const Arenas& arenas_;
  /// For each parameter, in its shape, or undefined.
  std::vector<Tensor> sums_;
};

}  // namespace gradwire::train
