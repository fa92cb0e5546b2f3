// How a Replica chooses its parts, and follows what the program does to the model between two steps.

#include <algorithm>

#include "base/fail.hpp"
#include "ps/connect.hpp"
#include "train/setup/agreement.hpp"
#include "train/setup/core_share.hpp"
#include "train/step/replica.hpp"

namespace gradwire::train {
namespace {

int choose_threads(Communicator& world, int requested) {
  const int fair = share_cores(world);  // even so: other ranks may need this one's answer
  return requested > 0 ? requested : fair;
}

void add_to(TrafficStats& sum, const TrafficStats& term) {
  sum.sent_bytes += term.sent_bytes;
  sum.received_bytes += term.received_bytes;
  sum.staged_bytes += term.staged_bytes;
}

}  // namespace

Replica::Replica(Communicator& world, FailureRelay& failures, Trainable model, LossFunction loss,
                 const Optimizer& optimizer, const TrainerOptions& options)
    : world_(world),
      failures_(failures),
      model_(std::move(model)),
      loss_(std::move(loss)),
      optimizer_(optimizer),
      options_(options),
      device_(options.device.value()),
      statuses_(world) {}

void Replica::set_up() {
  threads_ = choose_threads(world_, options_.threads);
  statuses_.forget_metrics();
  has_newcomers_ = false;
  build();
  plan_buckets();
  is_set_up_ = true;
}

void Replica::build() {
  const bool on_servers = options_.strategy == Strategy::ps;
  const bool is_sharded = options_.strategy == Strategy::sharded && world_.size() > 1;
  const bool is_stale = options_.staleness > 0;
  const Compression compression = world_.size() > 1 ? options_.compression : Compression::none;
  if (options_.elastic && (on_servers || !model_.bags.empty())) {
    connect_lasting();
  } else if (on_servers ||
             std::ranges::any_of(model_.bags, [](const auto& named) { return !named.bag->table; })) {
    client_ = ps::connect(world_);
  }
  if (on_servers && !is_stale) host_ = ranks_of_this_host(world_);
  if (is_stale) window_.emplace(world_, statuses_, options_.staleness);

  // One rank may run out of memory where the others do not.
  const auto by_all = [&](const auto& work) {
    failures_.guard("setting up", work);
    failures_.settle();
  };
  int parts = host_ ? host_->size() : 1;
  if (is_sharded) parts = floats_in_a_line * world_.size();
  // No two parameters share a group, and with it a scale.
  if (compression != Compression::none) parts = kernels::group_size;
  by_all([&] { arenas_.emplace(world_, model_.parameters, device_, parts); });
  by_all([&] { arenas_->move_weights_in(world_, on_servers || is_sharded); });
  by_all([&] {
    tables_.emplace(world_, model_.bags, arenas_->size(), client_);
    if (!buffers_) buffers_.emplace(model_.buffers, device_);
    if (!snapshots_) snapshots_.emplace(*arenas_, *buffers_, *tables_, mender_);
  });
  if (options_.sync_batch_norm && world_.size() > 1) peers_.emplace(world_, snapshots_->originals());
  by_all([&] {
    if (options_.reproducible) reproducible_.emplace(world_, failures_, *arenas_, *buffers_, options_);
    if (!on_servers) {
      updater_ = is_sharded
                     ? make_sharded_updater(world_, failures_, *arenas_, optimizer_, options_.bucket_bytes)
                     : make_allreduce_updater(world_, failures_, *arenas_, optimizer_, compression);
      return;
    }
    auto servers = std::make_unique<ServerUpdater>(
        world_, failures_, client_, *arenas_, optimizer_,
        ServerUpdater::Options{.host = host_ ? &*host_ : nullptr, .is_private = is_stale});
    servers_ = servers.get();
    updater_ = std::move(servers);
  });
}

void Replica::spread_model(std::int64_t steps) {
  snapshots_->change(steps, [&] {
    updater_->spread_weights();
    buffers_->spread(world_);
  });
}

TrafficStats Replica::traffic() const {
  TrafficStats sum = earlier_traffic_;
  if (!is_set_up_) return sum;
  add_to(sum, world_.traffic());
  if (host_) add_to(sum, host_->traffic());
  if (peers_) add_to(sum, peers_->traffic());
  if (client_) add_to(sum, ps::traffic_of(*client_));
  return sum;
}

/// After another Trainer's turn, the servers must learn what that has made of the weights.
void Replica::take_model_back() {
  if (arenas_->is_attached()) return;
  synchronize();
  snapshots_->change({}, [&] {
    arenas_->attach();
    if (servers_ != nullptr) servers_->spread_weights();
  });
}

std::vector<bool> Replica::trainable_set() const {
  std::vector<bool> trainable;
  for (const Tensor& tensor : model_.targets()) trainable.push_back(tensor.requires_grad());
  return trainable;
}

void Replica::set_trainable(const std::vector<bool>& learns) {
  const std::vector<Tensor> targets = model_.targets();
  for (std::size_t index = 0; index < targets.size(); ++index)
    targets[index].set_requires_grad(learns[index]);
}

void Replica::plan_buckets() {
  trainable_ = trainable_set();
  buckets_.emplace(arenas_->extents(), trainable_, options_.bucket_bytes);
}

/// If only some ranks have changed their set, their check meets the others' step: a Mismatch as well.
void Replica::follow_frozen_set() {
  if (trainable_set() == trainable_) return;
  try {
    synchronize();  // what is frozen now will not be pulled again
    require_same_frozen_set(world_, model_);
  } catch (const Mismatch& error) {
    fail<Mismatch>("{} (all ranks must freeze or unfreeze the same parameters before the same step)",
                   error.what());
  }
  // A frozen parameter is never pulled, so it may have been given new values here.
  if (servers_ != nullptr) snapshots_->change({}, [&] { servers_->spread_weights(); });
  plan_buckets();
}

}  // namespace gradwire::train
