// How a Replica moves from one era of its job to the next. A rank may be lost at any point of this, so at
// each of them a replica holds one step's whole state.

#include <memory>

#include "base/log.hpp"
#include "base/placement.hpp"
#include "ps/connect.hpp"
#include "tensor/impl.hpp"
#include "tensor/transfer.hpp"
#include "train/setup/options.hpp"
#include "train/step/replica.hpp"

namespace gradwire::train {
namespace {

std::vector<Tensor> tensors_of(std::initializer_list<std::span<const NamedTensor>> lists) {
  std::vector<Tensor> tensors;
  for (const std::span<const NamedTensor> list : lists) {
    for (const NamedTensor& named : list) tensors.push_back(named.tensor);
  }
  return tensors;
}

/// The source's tensors, on the ranks that want them. They arrive beside a rank's own, since a broadcast that
/// fails leaves half of one.
std::vector<Tensor> fetch(Communicator& world, int source, bool wanted, std::span<const Tensor> own) {
  std::vector<Tensor> fetched;
  for (const Tensor& tensor : own) {
    const Tensor copy = make_passing(tensor.shape(), tensor.dtype());
    if (world.rank() == source) overwrite(copy, tensor);
    world.broadcast({copy.bytes().data(), copy.bytes().size(), DType::uint8}, source);
    if (wanted) fetched.push_back(copy);
  }
  return fetched;
}

}  // namespace

// The servers cannot tell a Trainer that has ended from one that regroups, unless it says so.
Replica::~Replica() {
  if (lasting_id_ == 0 || !client_) return;
  updater_.reset();
  try {
    ps::release(client_);
  } catch (const std::exception& error) {
    log(LogLevel::debug, "the servers keep a Trainer's tables until the job ends: {}", error.what());
  }
}

void Replica::connect_lasting() {
  std::int64_t id = lasting_id_;
  world_.allreduce(std::span{&id, 1}, ReduceOp::max);  // for the newcomers
  client_ = ps::connect(world_, static_cast<std::uint64_t>(id));
  lasting_id_ = static_cast<std::int64_t>(ps::id_of(*client_));
  if (!commitment_ && !rolls_back(options_))
    commitment_ = {.update = {.used = std::vector<bool>(model_.parameters.size() + model_.bags.size())}};
}

void Replica::leave() {
  if (!is_set_up_) return tear_down();
  // Before the first update, the clocks may be a checkpoint's.
  if (commitment_ && commitment_->tables.empty()) commitment_->tables = tables_->marks();
  const DeviceScope on_device(device());
  if (options_.strategy == Strategy::allreduce) {
    kept_state_ = tensors_of({updater_->collect_state()});
    for (Tensor& state : kept_state_) {
      if (state.dtype() == DType::int64) state = state.clone();  // the counts go with the updater
    }
  }
  earlier_traffic_ = traffic();
  snapshots_->suspend([&] {
    buffers_->adopt();  // this rank's step may have been kept, and never averaged
    tear_down();
  });
}

void Replica::tear_down() {
  is_set_up_ = false;
  servers_ = nullptr;
  updater_.reset();
  reproducible_.reset();
  peers_.reset();
  window_.reset();
  client_.reset();
  host_.reset();
  arenas_.reset();
}

void Replica::regroup() {
  const DeviceScope on_device(device());
  set_up();
  if (kept_state_.empty()) return;
  const std::vector<NamedTensor> state = updater_->collect_state();
  for (std::size_t index = 0; index < state.size(); ++index)
    overwrite(state[index].tensor, kept_state_[index]);
  kept_state_.clear();
}

void Replica::follow(int source, std::int64_t steps, Transfer transfer) {
  const DeviceScope on_device(device());
  struct {
    std::int64_t skipped_in_a_row;
    bool is_skipping;
    std::uint64_t pushed_bytes;
  } counts{skipped_in_a_row_, is_skipping_, pushed_bytes_};
  world_.broadcast({&counts, sizeof counts, DType::uint8}, source);
  const std::vector<bool> trainable = trainable_set();
  std::vector<std::uint8_t> learns(trainable.begin(), trainable.end());
  world_.broadcast(std::span{learns}, source);

  std::vector<Tensor> own;
  if (transfer != Transfer::none) {
    own = servers_ != nullptr ? tensors_of({weights(), buffers()})
                              : tensors_of({weights(), buffers(), updater_->collect_state()});
  }
  const std::vector<Tensor> fetched = fetch(world_, source, transfer == Transfer::to_this_rank, own);

  std::optional<Commitment> commitment = commitment_;
  if (commitment) {
    commitment->tables.resize(model_.bags.size());
    commitment->broadcast(world_, source);
    if (transfer != Transfer::to_this_rank) commitment->is_open = commitment_->is_open;
  }

  const auto take_over = [&] {
    for (std::size_t index = 0; index < fetched.size(); ++index) overwrite(own[index], fetched[index]);
    buffers_->accept();
  };
  commitment ? snapshots_->suspend(take_over) : snapshots_->change(steps, take_over);
  commitment_ = std::move(commitment);
  skipped_in_a_row_ = counts.skipped_in_a_row;
  is_skipping_ = counts.is_skipping;
  pushed_bytes_ = counts.pushed_bytes;
  set_trainable({learns.begin(), learns.end()});
  plan_buckets();
}

void Replica::complete_update(std::int64_t steps) {
  if (!commitment_) return;
  const DeviceScope on_device(device());
  const Update& update = commitment_->update;
  world_.barrier();  // all ranks hold the commitment
  snapshots_->change(steps, [&] {
    tables_->return_to(commitment_->tables);
    tables_->commit(update).wait();
    if (servers_ != nullptr) {
      servers_->commit(update, {.number = commitment_->dense_round});
      if (commitment_->is_open) servers_->pull(update.used);
    }
    commitment_->is_open = false;
    // The frozen set may have changed since, and the servers have yet to get the weights that came with it.
    if (servers_ != nullptr) servers_->spread_weights();
  });
}

}  // namespace gradwire::train
