#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include <gradwire/trainer.hpp>

#include "base/origin.hpp"
#include "train/strategies/courier.hpp"
#include "train/strategies/residuals.hpp"

namespace gradwire::train {

/// Sums the gradient arena over the ranks, with codes on the wire.
///
/// A bucket is cut into pieces, and a piece into a block for each rank. An all-to-all brings each rank the
/// others' codes of its block. It adds them to its own gradient, codes the sum, and an allgather brings that
/// to all. So a number is rounded at most twice however many ranks there are, and all decode the same bytes.
/// While one piece travels, its neighbours are coded and decoded.
///
/// From the first `send` until `wait` returns, the communicator is the courier's alone. Its calls depend on
/// nothing but the buckets, so they are the same on all ranks.
class CompressedSum {
 public:
  /// The arenas' parameters start on whole groups. All ranks call it together.
  CompressedSum(Communicator& world, const Arenas& arenas, Compression compression);
  ~CompressedSum();
  CompressedSum(const CompressedSum&) = delete;
  CompressedSum& operator=(const CompressedSum&) = delete;

  /// These four are as in Updater.
  void begin();
  void add_weight(double weight) { own_weight_ += weight; }
  void send(const Bucket& bucket);
  void wait() { courier_->wait(); }

  /// Null for a code without error feedback.
  [[nodiscard]] Residuals* residuals() { return residuals_ ? &*residuals_ : nullptr; }

 private:
  /// Counted in groups.
  struct Span {
    kernels::Index first;
    kernels::Index count;
  };

  struct Piece {
    /// In the arena.
    Span groups;
    /// In both boxes, where it has room for equal blocks.
    kernels::Index place;
    kernels::Index block;
    /// The all-to-all, and then the allgather.
    Work call;
  };

  void deliver(const Bucket& bucket, Stream stream);
  void learn_total_weight();
  void cut(const Bucket& bucket);
  void send_blocks(Piece& piece);
  void send_sum(Piece& piece);
  void decode(Piece& piece);
  void encode(const Piece& piece, Span blocks, const kernels::Encode::Addends& addends = {});
  void launch(const kernels::Kernel& kernel) const;
  [[nodiscard]] std::byte* outbox(kernels::Index place) const;
  [[nodiscard]] std::byte* inbox(kernels::Index place) const { return outbox(box_groups_ + place); }
  [[nodiscard]] Buffer blocks_at(std::byte* first, const Piece& piece) const;

  Communicator& world_;
  const Arenas& arenas_;
  kernels::Codec codec_;
  kernels::Index box_groups_;
  RegisteredMemory boxes_;
  std::optional<Residuals> residuals_;

  // Of this step.
  double own_weight_ = 0;
  /// Zero until the first delivery.
  double total_weight_ = 0;
  Stream stream_;
  std::vector<Piece> pieces_;
  std::size_t decoded_ = 0;

  Origin origin_;
  std::unique_ptr<Courier> courier_;
};

}  // namespace gradwire::train
