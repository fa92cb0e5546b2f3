#include <cstdint>
#include <optional>

#include "base/placement.hpp"
#include "train/strategies/compressed_sum.hpp"
#include "train/strategies/optimizer_state.hpp"
#include "train/strategies/residuals.hpp"
#include "train/strategies/updater.hpp"
#include "train/strategies/works.hpp"

namespace gradwire::train {
namespace {

class AllreduceUpdater final : public Updater {
 public:
  AllreduceUpdater(Communicator& world, FailureRelay& failures, Arenas& arenas, const Optimizer& optimizer,
                   Compression compression)
      : world_(world),
        failures_(failures),
        arenas_(arenas),
        state_(arenas, optimizer, static_cast<std::size_t>(arenas.weights().shape().elements())),
        leftovers_(arenas) {
    if (compression != Compression::none)
      residuals_ = compressed_.emplace(world, arenas, compression).residuals();
  }

  void begin() override {
    if (compressed_) compressed_->begin();
  }

  void add_weight(double weight) override {
    if (compressed_) compressed_->add_weight(weight);
  }

  void send(const Bucket& bucket, const std::vector<bool>& /*used*/) override {
    if (compressed_) return compressed_->send(bucket);
    if (world_.size() == 1) return;
    const Device device = arenas_.device();
    const Buffer gradients(bucket.extent.of(arenas_.gradients()), device);
    // On the CPU the last bucket has no work to hide behind, so another thread would only add a wake-up.
    if (bucket.last && device.is_cpu()) {
      world_.allreduce(gradients);
    } else {
      in_flight_.add(world_.allreduce_async(gradients, ReduceOp::sum, stream_of(device)));
    }
  }

  std::uint64_t wait() override {
    if (compressed_) compressed_->wait();
    in_flight_.wait();
    return 0;
  }

  double gradient_squares(const std::vector<bool>& used) override {
    if (world_.size() > 1) {  // a rank alone has measured them already
      state_.for_each_run(used,
                          [&](std::size_t first, std::size_t end) { arenas_.measure_gradients(first, end); });
    }
    const std::vector<double> squares = arenas_.squares().to_vector<double>();
    double sum = 0;
    for (std::size_t index = 0; index < squares.size(); ++index) sum += used[index] ? squares[index] : 0;
    return sum;
  }

  void update(const Update& update) override {
    if (residuals_ != nullptr) residuals_->commit(update);
    leftovers_.spend(update);
    state_.count(update);
    state_.for_each_run(update.used, [&](std::size_t first, std::size_t end) {
      const Extent extent = arenas_.extent_of(first, end);
      state_.apply(update, first, extent, extent.offset);
    });
  }

  void spread_weights() override { spread_arena(world_, arenas_.weights()); }

  std::vector<NamedTensor> collect_state() override { return state_.named(state_.arrays()); }

  void spread_state(std::span<const NamedTensor> /*state*/) override {
    world_.broadcast(state_.counts());
    for (const Tensor& arena : state_.arrays()) spread_arena(world_, arena);
  }

  std::vector<NamedTensor> gather_residuals() override {
    return residuals_ != nullptr ? residuals_->gather(world_, failures_) : leftovers_.rows();
  }

  void spread_residuals(std::span<const NamedTensor> rows) override {
    if (residuals_ != nullptr) return residuals_->scatter(world_, failures_, rows);
    leftovers_.spread(world_, failures_, rows);
  }

 private:
  Communicator& world_;
  FailureRelay& failures_;
  Arenas& arenas_;
  OptimizerState state_;
  Works in_flight_;
  std::optional<CompressedSum> compressed_;
  /// The compressed sum's, if it has any. Otherwise a checkpoint's become leftovers.
  Residuals* residuals_ = nullptr;
  Leftovers leftovers_;
};

}  // namespace

std::unique_ptr<Updater> make_allreduce_updater(Communicator& world, FailureRelay& failures, Arenas& arenas,
                                                const Optimizer& optimizer, Compression compression) {
  return std::make_unique<AllreduceUpdater>(world, failures, arenas, optimizer, compression);
}

}  // namespace gradwire::train
