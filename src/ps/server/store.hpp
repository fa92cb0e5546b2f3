#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "ps/server/dense_shard.hpp"
#include "ps/sparse/shard.hpp"
#include "ps/wire.hpp"

namespace gradwire::ps {

/// Makes zeroed memory that links reach directly.
using Allocate = std::function<std::shared_ptr<const Allocation>(std::size_t bytes)>;

/// What came of an order.
struct Outcome {
  Verdict verdict = Verdict::done;
  std::uint64_t number = 0;
  /// In the order's room, or in a dense table.
  Parcel result;
  std::string reason;
};

/// One shard of all tables. It carries out orders, and knows nothing of where they come from.
class Store {
 public:
  explicit Store(Allocate allocate) : allocate_(std::move(allocate)) {}

  /// An order that cannot be carried out is refused, and changes nothing. `room` is for any result but a
  /// read's.
  Outcome perform(const Header& order, std::span<const std::byte> payload, Parcel room);

  /// The order's table, if that is a dense one.
  [[nodiscard]] DenseShard* dense(const Header& order);

  void drop(std::uint64_t client) { clients_.erase(client); }

 private:
  struct Tables {
    std::map<std::uint32_t, DenseShard> dense;
    std::map<std::uint32_t, SparseShard> sparse;
    std::map<std::uint32_t, SparseOptions> options;
    /// Small tables share an allocation, since each takes a descriptor and a registration.
    std::shared_ptr<const Allocation> slab;
    std::span<std::byte> rest_of_slab;
  };

  void declare(const Header& order, std::span<const std::byte> payload);
  std::span<float> carve(Tables& tables, std::uint64_t floats);

  Allocate allocate_;
  std::map<std::uint64_t, Tables> clients_;
};

}  // namespace gradwire::ps
