#include <numeric>
#include <vector>

#include "base/placement.hpp"
#include "tensor/impl.hpp"
#include "tensor/transfer.hpp"
#include "train/strategies/optimizer_state.hpp"
#include "train/strategies/residuals.hpp"
#include "train/strategies/shards.hpp"
#include "train/strategies/updater.hpp"
#include "train/strategies/works.hpp"

namespace gradwire::train {
namespace {

using Cut = Shards::Cut;

std::vector<Extent> stripes_of(const Arenas& arenas, std::size_t bucket_bytes) {
  BucketQueue buckets(arenas.extents(), std::vector(arenas.size(), true), bucket_bytes);
  for (std::size_t index = 0; index < arenas.size(); ++index) buckets.mark_ready(index);
  std::vector<Extent> stripes;
  while (const std::optional<Bucket> bucket = buckets.pop()) stripes.push_back(arenas.padded(bucket->extent));
  return stripes;
}

class ShardedUpdater final : public Updater {
 public:
  ShardedUpdater(Communicator& world, FailureRelay& failures, Arenas& arenas, const Optimizer& optimizer,
                 std::size_t bucket_bytes)
      : world_(world),
        failures_(failures),
        arenas_(arenas),
        shards_(stripes_of(arenas, bucket_bytes), world.rank(), world.size()),
        state_(arenas, optimizer, shards_.size()),
        leftovers_(arenas) {}

  void send(const Bucket& bucket, const std::vector<bool>& /*used*/) override {
    const Device device = arenas_.device();
    for (const Cut& cut : shards_.cut(arenas_.padded(bucket.extent))) {
      // On the CPU the last bucket has no work to hide behind, so another thread would only add a wake-up.
      if (bucket.last && device.is_cpu()) {
        world_.reduce_scatter(blocks(arenas_.gradients(), cut));
      } else {
        in_flight_.add(
            world_.reduce_scatter_async(blocks(arenas_.gradients(), cut), ReduceOp::sum, stream_of(device)));
      }
    }
  }

  std::uint64_t wait() override {
    in_flight_.wait();
    return 0;
  }

  double gradient_squares(const std::vector<bool>& used) override {
    std::vector<kernels::Segment> segments;
    for_each_cut(used, [&](const Cut& cut, std::size_t /*parameter*/) {
      if (cut.own.count > 0)
        segments.push_back(
            {static_cast<std::int64_t>(cut.own.offset), static_cast<std::int64_t>(cut.own.count)});
    });
    double sum = 0;
    if (!segments.empty()) {
      const Tensor results = Tensor::empty({std::ssize(segments)}, DType::float64, arenas_.device());
      launch(arenas_.device(),
             kernels::SumsOfSquares{segments, arenas_.gradients().data(), results.data<double>()});
      const std::vector<double> squares = results.to_vector<double>();
      sum = std::accumulate(squares.begin(), squares.end(), 0.0);
    }
    world_.allreduce(std::span{&sum, 1});
    return sum;
  }

  void update(const Update& update) override {
    leftovers_.spend(update);
    state_.count(update);
    const Device device = arenas_.device();
    for_each_cut(update.used, [&](const Cut& cut, std::size_t parameter) {
      if (cut.own.count > 0) state_.apply(update, parameter, cut.own, cut.in_shard);
      // A CPU's new weights are still in cache, and its next update would only compete for the core.
      if (device.is_cpu()) {
        world_.allgather(blocks(arenas_.weights(), cut));
      } else {
        in_flight_.add(world_.allgather_async(blocks(arenas_.weights(), cut), stream_of(device)));
      }
    });
    in_flight_.wait();
  }

  void spread_weights() override { spread_arena(world_, arenas_.weights()); }

  std::vector<NamedTensor> collect_state() override {
    std::vector<Tensor> wholes(state_.arrays().size());
    for (Tensor& whole : wholes) whole = make_passing(arenas_.weights().shape(), DType::float32);
    return state_.named(wholes);
  }

  void gather_state(std::span<const NamedTensor> state) override {
    for (std::size_t kind = 0; kind < state_.arrays().size(); ++kind) {
      Tensor shard;
      failures_.guard("saving", [&] { shard = state_.arrays()[kind].to(Device::cpu()); });
      failures_.settle();
      for_each_stored(state, kind, shard,
                      [&](const Buffer& own, const Blocks<Buffer>& all) { world_.gather(own, all); });
    }
  }

  void spread_state(std::span<const NamedTensor> state) override {
    world_.broadcast(state_.counts());
    for (std::size_t kind = 0; kind < state_.arrays().size(); ++kind) {
      Tensor shard;
      failures_.guard("opening the run", [&] { shard = state_.arrays()[kind].to(Device::cpu()); });
      failures_.settle();
      for_each_stored(state, kind, shard,
                      [&](const Buffer& own, const Blocks<Buffer>& all) { world_.scatter(all, own); });
      if (!arenas_.device().is_cpu()) overwrite(state_.arrays()[kind], shard);
    }
  }

  std::vector<NamedTensor> gather_residuals() override { return leftovers_.rows(); }

  void spread_residuals(std::span<const NamedTensor> rows) override {
    leftovers_.spread(world_, failures_, rows);
  }

 private:
  [[nodiscard]] Blocks<Buffer> blocks(const Tensor& arena, const Cut& cut) const {
    return {Buffer(cut.extent.of(arena), arenas_.device()), cut.counts};
  }

  /// Calls `visit(cut, its run's first parameter)` for cuts that cover the used parameters.
  template <class Visitor>
  void for_each_cut(const std::vector<bool>& used, const Visitor& visit) {
    state_.for_each_run(used, [&](std::size_t first, std::size_t end) {
      for (const Cut& cut : shards_.cut(arenas_.padded(arenas_.extent_of(first, end)))) visit(cut, first);
    });
  }

  /// Calls `visit(own, all)` for each parameter, with its part of `shard`, and on rank 0 its tensor of
  /// `state`.
  template <class Visitor>
  void for_each_stored(std::span<const NamedTensor> state, std::size_t kind, const Tensor& shard,
                       const Visitor& visit) const {
    for (std::size_t index = 0; index < arenas_.size(); ++index) {
      for (const Cut& cut : shards_.cut(arenas_.extents()[index])) {  // one, unless it is empty
        Blocks<Buffer> all;
        if (world_.rank() == 0)
          all = {state[index * (1 + state_.arrays().size()) + 1 + kind].tensor.values(), cut.counts};
        visit(Extent{cut.in_shard, cut.own.count}.of(shard), all);
      }
    }
  }

  Communicator& world_;
  FailureRelay& failures_;
  Arenas& arenas_;
  Shards shards_;
  OptimizerState state_;
  Works in_flight_;
  Leftovers leftovers_;
};

}  // namespace

std::unique_ptr<Updater> make_sharded_updater(Communicator& world, FailureRelay& failures, Arenas& arenas,
                                              const Optimizer& optimizer, std::size_t bucket_bytes) {
  return std::make_unique<ShardedUpdater>(world, failures, arenas, optimizer, bucket_bytes);
}

}  // namespace gradwire::train
