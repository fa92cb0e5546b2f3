#include "train/strategies/residuals.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include <gradwire/ops.hpp>

#include "tensor/impl.hpp"
#include "tensor/transfer.hpp"

namespace gradwire::train {
namespace {

/// Rank 0 takes in or hands out this many floats at once, over all ranks.
constexpr std::size_t floats_at_once = std::size_t{1} << 22U;

void add_to(std::span<float> sums, std::span<const float> terms) {
  std::ranges::transform(sums, terms, sums.begin(), std::plus{});
}

/// Some columns of a row of a tensor on the host.
std::span<float> row_of(const Tensor& rows, std::int64_t row, Extent columns) {
  return {rows.data() + row * rows.shape()[1] + columns.offset, columns.count};
}

/// Undefined if there are none.
Tensor rows_named(std::span<const NamedTensor> rows, const std::string& name) {
  const auto found = std::ranges::find(rows, name, &NamedTensor::name);
  return found != rows.end() ? found->tensor : Tensor{};
}

std::size_t columns_at_once(const Communicator& world) {
  return std::max<std::size_t>(floats_at_once / static_cast<std::size_t>(world.size()), 1);
}

/// Calls `visit(parameter, columns, extent)` for parts that cover the parameters. `columns` counts from the
/// parameter's start, and `extent` from the arena's.
template <class Visitor>
void for_each_part(const Arenas& arenas, std::size_t most, const Visitor& visit) {
  for (std::size_t index = 0; index < arenas.size(); ++index) {
    const Extent whole = arenas.extents()[index];
    for (std::size_t first = 0; first < whole.count; first += most) {
      const std::size_t count = std::min(most, whole.count - first);
      visit(index, Extent{first, count}, Extent{whole.offset + first, count});
    }
  }
}

/// Rank 0's room for a part of each rank.
std::vector<float> room_for_parts(const Communicator& world, const Arenas& arenas) {
  if (world.rank() != 0) return {};
  const auto elements = static_cast<std::size_t>(arenas.weights().shape().elements());
  return std::vector<float>(std::min(columns_at_once(world), elements) *
                            static_cast<std::size_t>(world.size()));
}

void multiply(const Tensor& x, const Tensor& factor) {
  launch(x.device(), kernels::Binary{kernels::binary::Multiply{},
                                     {x.shape().elements()},
                                     {x.data(), {1}},
                                     {factor.data(), {0}},
                                     {x.data(), {1}}});
}

}  // namespace

Residuals::Residuals(const Arenas& arenas)
    : arenas_(arenas),
      current_(Tensor::zeros(arenas.weights().shape(), DType::float32, arenas.device())),
      next_(Tensor::zeros(arenas.weights().shape(), DType::float32, arenas.device())),
      differs_(arenas.size(), true) {}

kernels::Encode::Residual Residuals::at(std::int64_t offset, double weight) const {
  return {current_.data() + offset, next_.data() + offset, static_cast<float>(weight),
          static_cast<float>(1 / weight)};
}

void Residuals::note_sent(const Bucket& bucket) {
  for (std::size_t index = bucket.first_parameter; index < bucket.end_parameter; ++index)
    differs_[index] = true;
}

void Residuals::commit(const Update& update) {
  // Or the error of a huge gradient would come back in full after the gradient itself was cut down. The
  // price is that a clipped step forgives that share of what it owed.
  const auto clipping = static_cast<float>(update.gradient_scale * update.weight);
  const Tensor factor = clipping < 1 ? Tensor::full({}, clipping, arenas_.device()) : Tensor{};
  for (std::size_t index = 0; index < arenas_.size(); ++index) {
    if (update.used[index]) {
      if (factor.defined()) multiply(arenas_.part_of(next_, index), factor);
    } else if (differs_[index]) {
      copy_into(arenas_.part_of(next_, index), arenas_.part_of(current_, index));
      differs_[index] = false;
    }
  }
  std::swap(current_, next_);
}

std::vector<NamedTensor> Residuals::gather(Communicator& world, FailureRelay& failures) const {
  const int row_count = std::min(world.size(), most_residual_rows);
  std::vector<NamedTensor> rows;
  std::vector<float> parts;
  Tensor own;
  failures.guard("saving", [&] {
    own = current_.to(Device::cpu());
    parts = room_for_parts(world, arenas_);
    if (world.rank() != 0) return;
    for (const auto& [name, parameter] : arenas_.parameters()) {
      rows.push_back(
          {name, Tensor::zeros({row_count, parameter.shape().elements()}, DType::float32, Device::cpu())});
    }
  });
  failures.settle();

  for_each_part(arenas_, columns_at_once(world), [&](std::size_t parameter, Extent columns, Extent extent) {
    if (world.rank() != 0) return world.gather(extent.of(own), {});
    const std::span all = std::span(parts).first(columns.count * world.size());
    world.gather(extent.of(own), all);
    for (int rank = 0; rank < world.size(); ++rank) {
      add_to(row_of(rows[parameter].tensor, rank % row_count, columns),
             all.subspan(rank * columns.count, columns.count));
    }
  });
  return rows;
}

void Residuals::scatter(Communicator& world, FailureRelay& failures, std::span<const NamedTensor> rows) {
  std::vector<float> parts;
  Tensor own;
  failures.guard("opening the run", [&] {
    own = Tensor::zeros(current_.shape(), DType::float32, Device::cpu());
    parts = room_for_parts(world, arenas_);
  });
  failures.settle();

  for_each_part(arenas_, columns_at_once(world), [&](std::size_t parameter, Extent columns, Extent extent) {
    if (world.rank() != 0) return world.scatter({}, extent.of(own));
    const std::span all = std::span(parts).first(columns.count * world.size());
    std::ranges::fill(all, 0.0F);
    const Tensor stored = rows_named(rows, arenas_.parameters()[parameter].name);
    for (std::int64_t row = 0; stored.defined() && row < stored.shape()[0]; ++row)
      add_to(all.subspan(row % world.size() * columns.count, columns.count), row_of(stored, row, columns));
    world.scatter(all, extent.of(own));
  });
  overwrite(current_, own);
}

void Leftovers::spend(const Update& update) {
  for (std::size_t index = 0; index < sums_.size(); ++index) {
    if (!update.used[index] || !sums_[index].defined()) continue;
    add_into(arenas_.part_of(arenas_.gradients(), index),
             std::exchange(sums_[index], {}) * static_cast<float>(update.weight));
  }
}

std::vector<NamedTensor> Leftovers::rows() const {
  std::vector<NamedTensor> rows;
  for (std::size_t index = 0; index < sums_.size(); ++index) {
    const Tensor& sum = sums_[index];
    if (sum.defined())
      rows.push_back({arenas_.parameters()[index].name, view_of(sum, {1, sum.shape().elements()})});
  }
  return rows;
}

void Leftovers::spread(Communicator& world, FailureRelay& failures, std::span<const NamedTensor> rows) {
  std::vector<std::uint8_t> is_stored;
  for (const NamedTensor& parameter : arenas_.parameters())
    is_stored.push_back(rows_named(rows, parameter.name).defined() ? 1 : 0);
  world.broadcast(std::span{is_stored});

  failures.guard("opening the run", [&] {
    for (std::size_t index = 0; index < sums_.size(); ++index) {
      if (is_stored[index] == 0) continue;
      const auto& [name, parameter] = arenas_.parameters()[index];
      const Tensor sum = Tensor::zeros(parameter.shape(), DType::float32, Device::cpu());
      const Tensor stored = rows_named(rows, name);
      for (std::int64_t row = 0; stored.defined() && row < stored.shape()[0]; ++row)
        add_to(sum.values(), row_of(stored, row, {0, sum.values().size()}));
      sums_[index] = sum.to(arenas_.device());
    }
  });
  failures.settle();
  for (const Tensor& sum : sums_) {
    if (sum.defined()) spread_arena(world, sum);
  }
}

}  // namespace gradwire::train
