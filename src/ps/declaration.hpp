#pragma once

#include <array>
#include <cstdint>

#include <gradwire/optimizer.hpp>
#include <gradwire/sparse.hpp>

namespace gradwire::ps {

/// All that a shard must know of a new table, as it travels.
struct Declaration {
  enum class Rule : std::uint32_t { sgd, adamw, adagrad, adam, ftrl };

  static Declaration of_dense(std::uint64_t floats, const Optimizer& optimizer);
  static Declaration of_sparse(const SparseOptions& options);

  /// These throw InvalidArgument if the rule is not one of their kind.
  [[nodiscard]] Optimizer dense_optimizer() const;
  [[nodiscard]] SparseOptions sparse_options() const;

  std::uint32_t is_sparse = 0;
  Rule rule{};
  /// The rule's fields, in their order.
  std::array<double, 5> settings{};
  /// In a dense shard, or in a sparse row.
  std::uint64_t floats = 0;
  double initial_range = 0;
  std::uint64_t seed = 0;
  std::int64_t admit_at = 0;
  std::int64_t max_age = 0;
  std::uint64_t max_shard_bytes = 0;
};

}  // namespace gradwire::ps
