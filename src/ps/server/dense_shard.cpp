#include "ps/server/dense_shard.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/fail.hpp"
#include "base/memory_room.hpp"
#include "nn/optimizer.hpp"
#include "tensor/context.hpp"
#include "tensor/impl.hpp"

namespace gradwire::ps {
namespace {

int owner_of_sum(const Header& order) { return order.is_private != 0 ? order.worker : -1; }

// It is touched at once, or the next check would count it as free.
Mapping zeros(std::size_t floats, std::string_view purpose) {
  const std::size_t bytes = std::max<std::size_t>(floats, 1) * sizeof(float);
  require_host_memory(bytes, purpose);
  Mapping mapping(bytes);
  std::ranges::fill(mapping.bytes(), std::byte{});
  return mapping;
}

}  // namespace

DenseShard::DenseShard(const Optimizer& optimizer, std::span<float> weights,
                       std::shared_ptr<const Allocation> memory)
    : optimizer_(optimizer),
      weights_(weights),
      memory_(std::move(memory)),
      updates_(std::max<std::size_t>((weights.size() + block_floats - 1) / block_floats, 1)),
      queues_(updates_.size()) {
  validate(optimizer);
  while (state_.size() < state_names(optimizer).size())
    state_.push_back(zeros(weights.size(), "a dense table's optimizer"));
}

std::span<BlockQueue> DenseShard::blocks_of(const Header& order) {
  if (order.op == Op::commit && staged_for(order) != nullptr) return queues_;
  const bool uses_one = order.op == Op::read || order.op == Op::write || order.op == Op::push;
  if (!uses_one || order.offset >= weights_.size()) return {};
  return std::span(queues_).subspan(order.offset / block_floats, 1);
}

Parcel DenseShard::read(const Header& order) const {
  check_range(order, order.result_bytes);
  return {std::as_writable_bytes(array(order.array).subspan(order.offset)).first(order.result_bytes),
          order.array == 0 ? memory_.get() : nullptr};
}

void DenseShard::open(const Header& order) {
  check_range(order, order.payload_bytes);
  const std::size_t block = order.offset / block_floats;
  if (order.op == Op::push) ++updates_[block];
  if (order.op != Op::stage) return;
  if (order.round == 0) fail("rounds count from 1");
  const int owner = owner_of_sum(order);
  if (!sums_.contains(owner))
    sums_[owner] = {zeros(weights_.size(), "a sum of gradients"),
                    std::vector<std::uint64_t>(updates_.size())};
  Sum& sum = sums_[owner];
  if (std::exchange(sum.rounds[block], order.round) != order.round)
    std::ranges::fill(block_of(sum, block), 0);
}

void DenseShard::take(const Header& order, std::size_t offset, std::span<const std::byte> piece) {
  const std::span values = elements_of<const float>(piece);
  const std::size_t first = order.offset + offset / sizeof(float);
  if (order.op == Op::write) {
    std::copy_n(values.data(), values.size(), array(order.array).data() + first);
  } else if (order.op == Op::push) {
    step(first, values, order.update);
  } else {
    float* sum = elements_of<float>(sums_.at(owner_of_sum(order)).values.bytes()).data() + first;
    std::transform(values.begin(), values.end(), sum, sum, std::plus{});
  }
}

double DenseShard::staged_squares(const Header& order) const {
  const Sum* sum = staged_for(order);
  if (sum == nullptr) return 0;
  const ContextScope alone({.threads = 1});
  double total = 0;
  for (std::size_t block = 0; block < sum->rounds.size(); ++block) {
    if (sum->rounds[block] != order.round) continue;
    const std::span values = block_of(*sum, block);
    const kernels::Segment all{0, std::ssize(values)};
    double squares = 0;
    launch(Device::cpu(), kernels::SumsOfSquares{{&all, 1}, values.data(), &squares});
    total += squares;
  }
  return total;
}

void DenseShard::commit(const Header& order) {
  if (staged_for(order) == nullptr) return;
  Sum& sum = sums_.at(owner_of_sum(order));
  for (std::size_t block = 0; block < sum.rounds.size(); ++block) {
    if (std::exchange(sum.rounds[block], 0) != order.round) continue;
    ++updates_[block];
    step(block * block_floats, block_of(sum, block), order.update);
  }
}

void DenseShard::set_updates(std::int64_t updates) {
  if (updates < 0 || updates > std::int64_t{1} << 62U) fail("a table cannot have had {} updates", updates);
  std::ranges::fill(updates_, updates);
}

void DenseShard::check_range(const Header& order, std::size_t bytes) const {
  const std::size_t floats = bytes / sizeof(float);
  const bool fits = order.offset < weights_.size() && floats <= weights_.size() - order.offset &&
                    order.offset % block_floats + floats <= block_floats;
  if (bytes % sizeof(float) != 0 || floats == 0 || !fits || order.array > state_.size()) {
    fail("{} bytes at element {} of array {} are no piece of a shard of {} floats", bytes, order.offset,
         order.array, weights_.size());
  }
}

std::span<float> DenseShard::array(std::size_t index) const {
  return index == 0 ? weights_ : elements_of<float>(state_[index - 1].bytes());
}

std::span<float> DenseShard::block_of(const Sum& sum, std::size_t block) const {
  const std::size_t first = block * block_floats;
  return elements_of<float>(sum.values.bytes())
      .subspan(first, std::min(block_floats, weights_.size() - first));
}

const DenseShard::Sum* DenseShard::staged_for(const Header& order) const {
  const auto found = sums_.find(owner_of_sum(order));
  if (order.round == 0 || found == sums_.end()) return nullptr;
  const std::vector<std::uint64_t>& rounds = found->second.rounds;
  return std::ranges::find(rounds, order.round) != rounds.end() ? &found->second : nullptr;
}

void DenseShard::step(std::size_t first, std::span<const float> gradients, const Update& update) {
  ParameterUpdate change{.weights = weights_.subspan(first, gradients.size()),
                         .gradients = gradients.data(),
                         .gradient_scale = static_cast<float>(update.scale),
                         .lr = update.lr,
                         .updates = updates_[first / block_floats]};
  for (std::size_t kind = 0; kind < state_.size(); ++kind)
    change.state.at(kind) = array(kind + 1).data() + first;
  const ContextScope alone({.threads = 1});
  apply(optimizer_, change);
}

}  // namespace gradwire::ps
