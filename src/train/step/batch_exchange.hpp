#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include <gradwire/communicator.hpp>
#include <gradwire/module.hpp>

#include "tensor/context.hpp"
#include "tensor/impl.hpp"

namespace gradwire::train {

/// Adds up batch norm's sums over the ranks, for `sync_batch_norm`.
///
/// It goes in rounds of one allreduce, in which each rank also says where it stands. A rank that has nothing
/// to add, for whatever reason, adds zeros until no rank has anything. So the calls always match, and ranks
/// that disagree all learn so in the same round.
///
/// The rounds have a communicator of their own, so that they overtake the buckets. They use the host's
/// memory, since NCCL allows no two communicators at once.
class BatchExchange final : public BatchPeers {
 public:
  /// `state` gives the layers their names. All ranks call it together.
  BatchExchange(Communicator& world, std::span<const NamedTensor> state);

  /// A step is `begin`, then `turn_back` and `end_micro_batch` for each micro-batch unless it throws, and in
  /// any case `finish`. In between, a rank must make no other call that waits for another rank.
  void begin();
  void add_up(const Tensor& sums, const Tensor& layer) override;

  /// Forward has ended. Returns the tape's `latest_order` at each `add_up` of this micro-batch.
  std::vector<std::uint64_t> turn_back();

  /// A micro-batch without weight may have left out what the other ranks still do.
  void end_micro_batch(bool has_weight);

  void finish();

  /// Throws if the ranks have taken different paths in this step.
  void require_one_path() const;

  /// Whether this rank has missed statistics that others have learnt in this step.
  [[nodiscard]] bool is_behind() const { return is_behind_; }

  [[nodiscard]] TrafficStats traffic() const { return peers_.traffic(); }

 private:
  /// Where a rank stands. It travels as three doubles.
  struct Stand {
    enum class Kind : std::uint8_t { forward, backward, ended, excused, finished };

    Kind kind;
    /// For the first two kinds: the place in `names_`, and the length of the sums.
    std::size_t layer = 0;
    std::size_t count = 0;

    [[nodiscard]] bool has_sums() const { return kind <= Kind::backward; }
    bool operator==(const Stand&) const = default;
  };

  /// Returns whether any rank had sums.
  bool round(const Stand& own, std::span<const double> sums);
  void send(const Stand& own, std::span<const double> sums, std::size_t room);
  [[nodiscard]] std::string describe(int rank) const;

  Communicator& world_;
  Communicator peers_;
  std::vector<std::string> names_;
  std::unordered_map<const Storage*, std::size_t> layers_;

  /// For each round of a micro-batch, the longest sums that it has had. A rank without any cannot know their
  /// length, so a round that is too short is made again, once in a run.
  std::vector<std::size_t> rooms_;
  std::size_t next_round_ = 0;
  /// Of the latest round: all ranks' stands, and then the sums.
  std::vector<double> words_;
  std::vector<Stand> stands_;

  Work same_call_;
  Stand::Kind direction_ = Stand::Kind::forward;
  std::vector<std::uint64_t> orders_;
  bool is_behind_ = false;
  /// Once it is set, no rank makes another round in this step.
  std::optional<std::string> disagreement_;
};

}  // namespace gradwire::train
