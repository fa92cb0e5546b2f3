#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include <gradwire/optimizer.hpp>

#include "base/mapping.hpp"
#include "ps/server/turn.hpp"
#include "ps/wire.hpp"

namespace gradwire::ps {

/// One server's part of a dense table. What throws has changed nothing.
class DenseShard {
 public:
  /// `weights` are zeros in `memory`.
  DenseShard(const Optimizer& optimizer, std::span<float> weights, std::shared_ptr<const Allocation> memory);

  /// The blocks whose weights the order would read or change.
  [[nodiscard]] std::span<BlockQueue> blocks_of(const Header& order);

  [[nodiscard]] Parcel read(const Header& order) const;

  /// Begins a write, push or stage. `take` then gets its payload, in any number of pieces, and cannot fail.
  void open(const Header& order);
  void take(const Header& order, std::size_t offset, std::span<const std::byte> piece);

  [[nodiscard]] double staged_squares(const Header& order) const;
  void commit(const Header& order);

  [[nodiscard]] std::int64_t updates() const { return updates_.front(); }
  void set_updates(std::int64_t updates);

 private:
  struct Sum {
    Mapping values;
    /// For each block, the round whose gradients it holds, or zero.
    std::vector<std::uint64_t> rounds;
  };

  void check_range(const Header& order, std::size_t bytes) const;
  [[nodiscard]] std::span<float> array(std::size_t index) const;
  [[nodiscard]] std::span<float> block_of(const Sum& sum, std::size_t block) const;
  [[nodiscard]] const Sum* staged_for(const Header& order) const;
  void step(std::size_t first, std::span<const float> gradients, const Update& update);

  Optimizer optimizer_;
  std::span<float> weights_;
  std::shared_ptr<const Allocation> memory_;
  std::vector<Mapping> state_;
  /// By worker, and the shared one under -1.
  std::map<int, Sum> sums_;
  // For each block. Pushes of several workers may be under way, each at another one.
  std::vector<std::int64_t> updates_;
  std::vector<BlockQueue> queues_;
};

}  // namespace gradwire::ps
