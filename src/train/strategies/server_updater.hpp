#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "accord/failure_relay.hpp"
#include "ps/dense_remote.hpp"
#include "train/strategies/updater.hpp"
#include "train/strategies/works.hpp"

namespace gradwire::train {

/// The ranks of `world` that are on this rank's host, unless it is the only one. All ranks call it together.
std::optional<Communicator> ranks_of_this_host(Communicator& world);

/// The servers keep a table for each parameter, with the optimizer's state. Ranks stage their gradients
/// there, commit the sum, and pull the new weights.
///
/// The ranks of a host act as one: they add up each bucket among themselves, and each stages, commits and
/// pulls only its part of it. So a host's network carries a model's bytes once each way.
class ServerUpdater final : public Updater {
 public:
  struct Options {
    /// See `ranks_of_this_host`. Its size divides the arenas' alignment.
    Communicator* host = nullptr;
    /// Each rank's gradient is an update of its own. Then a step involves no other rank, and ends with
    /// `commit` and `pull` instead of `update`.
    bool is_private = false;
  };

  /// The ranks must meet before they use it.
  ServerUpdater(Communicator& world, FailureRelay& failures, const std::shared_ptr<ps::Client>& client,
                Arenas& arenas, const Optimizer& optimizer, const Options& options);

  void begin() override;
  void send(const Bucket& bucket, const std::vector<bool>& used) override;
  std::uint64_t wait() override;
  double gradient_squares(const std::vector<bool>& used) override;
  void update(const Update& update) override;
  void spread_weights() override;
  std::vector<NamedTensor> collect_state() override;
  void spread_state(std::span<const NamedTensor> state) override;

  /// Returns when the servers have applied this rank's private gradient.
  void commit(const Update& update);

  /// The number of this step's sums, by which a later era can commit what this one has left.
  [[nodiscard]] std::uint64_t round() const { return round_.number; }
  void commit(const Update& update, ps::Round round);

  /// Reads these parameters whole.
  void pull(const std::vector<bool>& parameters);

 private:
  [[nodiscard]] Buffer buffer(const Tensor& arena, Extent extent) const;
  [[nodiscard]] ps::Slice slice(const Tensor& arena, std::size_t parameter, Extent extent) const;
  [[nodiscard]] UpdateOptions options_for(const Update& update) const;
  template <class Visitor>
  void for_each_own_piece(const Bucket& bucket, const Visitor& visit) const;

  Communicator& world_;
  FailureRelay& failures_;
  Arenas& arenas_;
  Optimizer optimizer_;
  Communicator* host_;
  std::vector<ps::DenseRemote> tables_;
  ps::Round round_;
  /// Of this step.
  std::vector<Bucket> sent_;
  std::uint64_t pushed_bytes_ = 0;
  Works in_flight_;
};

}  // namespace gradwire::train
