#include "train/strategies/server_updater.hpp"

#include <numeric>

#include "base/placement.hpp"
#include "collective/backstage.hpp"
#include "nn/optimizer.hpp"
#include "ps/connect.hpp"
#include "train/strategies/optimizer_state.hpp"

namespace gradwire::train {
namespace {

ps::Slice whole(const Tensor& on_host) { return {.values = on_host.values()}; }

}  // namespace

std::optional<Communicator> ranks_of_this_host(Communicator& world) {
  if (world.size() == 1) return std::nullopt;
  const Roster& roster = Backstage::roster(world);
  const std::vector<int>& members = Backstage::members(world);
  int first = 0;
  while (roster[members[first]].host_id != roster[members[world.rank()]].host_id) ++first;
  Communicator host = world.split(first);
  if (host.size() == 1) return std::nullopt;
  return host;
}

ServerUpdater::ServerUpdater(Communicator& world, FailureRelay& failures,
                             const std::shared_ptr<ps::Client>& client, Arenas& arenas,
                             const Optimizer& optimizer, const Options& options)
    : world_(world),
      failures_(failures),
      arenas_(arenas),
      optimizer_(optimizer),
      host_(options.host),
      round_{.number = ps::first_round_of(*client), .is_private = options.is_private} {
  tables_.reserve(arenas.size());
  for (const auto& [name, parameter] : arenas.parameters())
    tables_.emplace_back(client, name, static_cast<std::size_t>(parameter.shape().elements()), optimizer);
}

Buffer ServerUpdater::buffer(const Tensor& arena, Extent extent) const {
  return {extent.of(arena), arenas_.device()};
}

ps::Slice ServerUpdater::slice(const Tensor& arena, std::size_t parameter, Extent extent) const {
  return {.values = buffer(arena, extent),
          .offset = extent.offset - arenas_.extents()[parameter].offset,
          .stream = stream_of(arenas_.device())};
}

UpdateOptions ServerUpdater::options_for(const Update& update) const {
  return {.lr = optimizer_.lr() * update.rate_share, .scale = update.gradient_scale};
}

/// Calls `visit(parameter, extent)` for what each parameter has in this rank's part of the bucket.
template <class Visitor>
void ServerUpdater::for_each_own_piece(const Bucket& bucket, const Visitor& visit) const {
  Extent part = arenas_.padded(bucket.extent);
  if (host_ != nullptr) {
    part.count /= host_->size();
    part.offset += part.count * host_->rank();
  }
  for (std::size_t index = bucket.end_parameter; index-- > bucket.first_parameter;) {
    if (const Extent piece = arenas_.extents()[index].within(part); piece.count > 0) visit(index, piece);
  }
}

void ServerUpdater::begin() {
  ++round_.number;
  sent_.clear();
  pushed_bytes_ = 0;
  // Calls are compared only within one communicator. Without this one, a rank that waits for its host and a
  // rank that has made some other call by mistake would wait for each other, instead of seeing a Mismatch.
  if (!round_.is_private && world_.size() > 1) in_flight_.add(world_.barrier_async());
}

void ServerUpdater::send(const Bucket& bucket, const std::vector<bool>& used) {
  sent_.push_back(bucket);
  const Work* summed = nullptr;
  if (host_ != nullptr) {
    summed = &in_flight_.add(
        host_->reduce_scatter_async(buffer(arenas_.gradients(), arenas_.padded(bucket.extent)), ReduceOp::sum,
                                    stream_of(arenas_.device())));
  }
  for_each_own_piece(bucket, [&](std::size_t parameter, Extent extent) {
    if (host_ == nullptr && !used[parameter]) return;
    ps::Slice gradients = slice(arenas_.gradients(), parameter, extent);
    gradients.after = summed;
    in_flight_.add(tables_[parameter].stage(round_, gradients));
    pushed_bytes_ += extent.count * sizeof(float);
  });
}

std::uint64_t ServerUpdater::wait() {
  in_flight_.wait();
  return pushed_bytes_;
}

double ServerUpdater::gradient_squares(const std::vector<bool>& used) {
  std::vector<double> squares(tables_.size());
  for (std::size_t index = world_.rank(); index < tables_.size(); index += world_.size()) {
    if (used[index]) in_flight_.add(tables_[index].staged_squares(round_, squares[index]));
  }
  in_flight_.wait();
  world_.allreduce(std::span{squares});  // which also keeps any rank from committing too soon
  return std::accumulate(squares.begin(), squares.end(), 0.0);
}

// A host's ranks cover all tables between them, and wait for each other's parts. So none of them can stage
// the next round, which would drop this one, before every table is committed.
void ServerUpdater::update(const Update& update) {
  std::vector<Works> pulls(sent_.size());
  for (std::size_t index = 0; index < sent_.size(); ++index) {
    for_each_own_piece(sent_[index], [&](std::size_t parameter, Extent extent) {
      if (!update.used[parameter]) return;
      pulls[index].add(tables_[parameter].commit(round_, options_for(update)));
      pulls[index].add(tables_[parameter].read(slice(arenas_.weights(), parameter, extent)));
    });
  }
  for (std::size_t index = 0; index < sent_.size(); ++index) {
    pulls[index].wait();
    if (host_ == nullptr) continue;
    in_flight_.add(host_->allgather_async(buffer(arenas_.weights(), arenas_.padded(sent_[index].extent)),
                                          stream_of(arenas_.device())));
  }
  in_flight_.wait();
}

void ServerUpdater::commit(const Update& update) { commit(update, round_); }

void ServerUpdater::commit(const Update& update, ps::Round round) {
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    if (update.used[index]) in_flight_.add(tables_[index].commit(round, options_for(update)));
  }
  in_flight_.wait();
}

void ServerUpdater::pull(const std::vector<bool>& parameters) {
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    if (parameters[index])
      in_flight_.add(tables_[index].read(slice(arenas_.weights(), index, arenas_.extents()[index])));
  }
  in_flight_.wait();
}

void ServerUpdater::spread_weights() {
  failures_.guard("sending the weights to the servers", [&] {
    for (std::size_t index = 0; world_.rank() == 0 && index < tables_.size(); ++index) {
      in_flight_.add(tables_[index].write(slice(arenas_.weights(), index, arenas_.extents()[index])));
    }
    in_flight_.wait();
  });
  failures_.settle();
  failures_.guard("fetching the weights", [&] {
    if (world_.rank() != 0) pull(std::vector(tables_.size(), true));
  });
  failures_.settle();
}

std::vector<NamedTensor> ServerUpdater::collect_state() {
  const auto count_of = [&](std::size_t parameter) {
    return Tensor::copy_of({tables_[parameter].updates()}, {}, Device::cpu());
  };
  const auto part_of = [&](std::size_t parameter, std::size_t array) {
    Tensor values = Tensor::empty(arenas_.tensors()[parameter].shape(), DType::float32, Device::cpu());
    tables_[parameter].read(whole(values), static_cast<int>(array) + 1).wait();
    return values;
  };
  return name_state(arenas_, optimizer_, count_of, part_of);
}

void ServerUpdater::spread_state(std::span<const NamedTensor> state) {
  failures_.guard("sending the optimizer's state to the servers", [&] {
    const std::size_t each = 1 + state_names(optimizer_).size();
    for (std::size_t place = 0; place < state.size(); ++place) {
      ps::DenseRemote& table = tables_[place / each];
      const Tensor& values = state[place].tensor;
      if (place % each == 0) {
        table.set_updates(values.values<std::int64_t>()[0]).wait();
      } else {
        table.write(whole(values), static_cast<int>(place % each)).wait();
      }
    }
  });
  failures_.settle();
}

}  // namespace gradwire::train
