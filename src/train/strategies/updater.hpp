#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <gradwire/trainer.hpp>

#include "accord/failure_relay.hpp"
#include "train/step/arenas.hpp"
#include "train/step/buckets.hpp"

namespace gradwire::train {

struct Update {
  /// The parameters to change: those that some rank used.
  std::vector<bool> used;
  /// Turns the sum of the ranks' gradients into their clipped mean.
  double gradient_scale = 1;
  /// Multiplies the optimizer's learning rate.
  double rate_share = 1;
  /// The sum of the losses' weights, which `gradient_scale` undoes.
  double weight = 1;
};

/// How the ranks' gradients become new weights, and where the optimizer's state lives.
///
/// A step is `begin`, `send` for each bucket, then `wait`, then `update` unless the step is given up. Nothing
/// before `update` may change weights or state. All ranks make the same calls, so any of them may
/// communicate. Lists of parameters may go on beyond the arenas', with tables.
class Updater {
 public:
  virtual ~Updater() = default;

  virtual void begin() {}

  /// Tells the weight of each of this rank's micro-batches, all before the first `send`.
  virtual void add_weight(double /*weight*/) {}

  /// Starts a bucket on its way while backward goes on. Where this rank has not used a parameter, it has
  /// zeros.
  virtual void send(const Bucket& bucket, const std::vector<bool>& used) = 0;

  /// Returns when all buckets have arrived, with the bytes that this rank has sent to servers.
  virtual std::uint64_t wait() = 0;

  /// The squared norm of the summed gradient of these parameters.
  virtual double gradient_squares(const std::vector<bool>& used) = 0;

  /// Leaves the same new weights on all ranks.
  virtual void update(const Update& update) = 0;

  /// Gives every rank the weights of rank 0.
  virtual void spread_weights() = 0;

  /// The optimizer's state by name, such as "0.weight/exp_avg". Rank 0 alone calls it, and may write to it.
  virtual std::vector<NamedTensor> collect_state() = 0;

  /// Fills in what other ranks keep of those tensors, before rank 0 reads them.
  virtual void gather_state(std::span<const NamedTensor> /*state*/) {}

  /// Takes over what rank 0 wrote to the tensors of `collect_state`.
  virtual void spread_state(std::span<const NamedTensor> state) = 0;

  /// Gives rank 0 all ranks' residuals; see residuals.hpp.
  virtual std::vector<NamedTensor> gather_residuals() { return {}; }

  /// Takes over those that rank 0 has from a checkpoint, of which there are some.
  virtual void spread_residuals(std::span<const NamedTensor> /*rows*/) {}
};

/// Every rank gets the whole sum, keeps the whole state, and makes the same update. All ranks call it
/// together.
std::unique_ptr<Updater> make_allreduce_updater(Communicator& world, FailureRelay& failures, Arenas& arenas,
                                                const Optimizer& optimizer, Compression compression);

/// Each rank gets the sum of its shard, keeps that shard's state and updates it, and the ranks gather the
/// weights. The arenas' alignment is a cache line for each rank.
std::unique_ptr<Updater> make_sharded_updater(Communicator& world, FailureRelay& failures, Arenas& arenas,
                                              const Optimizer& optimizer, std::size_t bucket_bytes);

}  // namespace gradwire::train
