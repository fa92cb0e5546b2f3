#include <fmt/core.h>

#include <cmath>
#include <cstdint>
#include <utility>

#include "nn/optimizer.hpp"
#include "train/strategy.hpp"

namespace gradwire::train {
namespace {

class AllreduceStrategy final : public Strategy {
 public:
  AllreduceStrategy(Communicator& world, const Arenas& arenas, const Optimizer& optimizer)
      : world_(world), arenas_(arenas), optimizer_(optimizer), updates_(arenas.size()) {
    for (const std::string_view name : state_names(optimizer)) {
      state_.push_back({std::string{name}, Tensor::zeros({std::ssize(arenas.weights())})});
    }
  }

  void send(const Bucket& bucket) override {
    const std::span<float> gradients = bucket.extent.of(arenas_.gradients());
    // The last bucket has no work to hide behind, so handing it to another thread would only add a wake-up.
    if (bucket.last) {
      world_.allreduce(gradients);
    } else {
      in_flight_.push_back(world_.allreduce_async(gradients));
    }
  }

  void wait() override {
    for (Work& work : std::exchange(in_flight_, {})) work.wait();
  }

  double gradient_norm(const std::vector<bool>& used) override {
    double squares = 0;
    for (std::size_t index = 0; index < arenas_.size(); ++index) {
      if (used[index]) squares += sum_of_squares(arenas_.extents()[index].of(arenas_.gradients()));
    }
    return std::sqrt(squares);
  }

  void update(const Update& update) override {
    // The first parameter arrived last, so its gradient is the likeliest to be in cache.
    for (std::size_t index = 0; index < arenas_.size(); ++index) {
      if (update.used[index]) update_parameter(index, update);
    }
  }

  std::vector<NamedTensor> collect_state() override {
    std::vector<NamedTensor> views;
    for (std::size_t index = 0; index < arenas_.size(); ++index) {
      const auto& [name, parameter] = arenas_.parameters()[index];
      views.push_back({name + "/step", Tensor::borrow(std::span{&updates_[index], 1}, {})});
      for (const auto& [kind, arena] : state_) {
        views.push_back({fmt::format("{}/{}", name, kind),
                         Tensor::borrow(arenas_.extents()[index].of(arena.values()), parameter.shape())});
      }
    }
    return views;
  }

  void spread_state() override {
    world_.broadcast(std::span{updates_});
    for (const auto& [kind, arena] : state_) world_.broadcast(arena.values());
  }

 private:
  void update_parameter(std::size_t index, const Update& update) {
    const Extent extent = arenas_.extents()[index];
    ParameterUpdate change{.weights = extent.of(arenas_.weights()),
                           .gradients = extent.of(arenas_.gradients()).data(),
                           .gradient_scale = update.gradient_scale,
                           .lr = update.lr,
                           .updates = ++updates_[index]};
    for (std::size_t kind = 0; kind < state_.size(); ++kind) {
      change.state.at(kind) = extent.of(state_[kind].tensor.values()).data();
    }
    apply(optimizer_, change);
  }

  Communicator& world_;
  const Arenas& arenas_;
  Optimizer optimizer_;
  /// One arena for each array that the optimizer keeps.
  std::vector<NamedTensor> state_;
  /// How often each parameter has been updated, which is less than the steps if it was unused or frozen.
  std::vector<std::int64_t> updates_;
  std::vector<Work> in_flight_;
};

}  // namespace

std::unique_ptr<Strategy> make_allreduce_strategy(Communicator& world, const Arenas& arenas,
                                                  const Optimizer& optimizer) {
  return std::make_unique<AllreduceStrategy>(world, arenas, optimizer);
}

}  // namespace gradwire::train
