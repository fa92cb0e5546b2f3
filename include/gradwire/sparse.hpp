#pragma once

// What describes a sparse table: rows of float32 under 64-bit keys, of which only those in use take memory.

#include <cstdint>
#include <variant>

#include <gradwire/optimizer.hpp>

namespace gradwire {

/// As torch.optim.Adagrad.
struct Adagrad {
  double lr = 0.01;
  double initial_accumulator = 0;
  double eps = 1e-10;
};

/// As torch.optim.SparseAdam: a row's moments move only when it has a gradient.
struct Adam {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
};

/// FTRL-Proximal (McMahan and others, 2013), whose alpha is `lr`. With `l1`, weak weights are exactly zero.
struct FTRL {
  double lr = 0.1;
  double beta = 1;
  double l1 = 0;
  double l2 = 0;
};

/// A rule that touches only the rows that have a gradient. So SGD can have no momentum or weight decay.
class SparseOptimizer {
 public:
  SparseOptimizer(const SGD& rule) : rule_(rule) {}
  SparseOptimizer(const Adagrad& rule) : rule_(rule) {}
  SparseOptimizer(const Adam& rule) : rule_(rule) {}
  SparseOptimizer(const FTRL& rule) : rule_(rule) {}

  /// The rule if it is a `Rule`, else null.
  template <class Rule>
  [[nodiscard]] const Rule* get_if() const {
    return std::get_if<Rule>(&rule_);
  }

  /// The learning rate before any schedule.
  [[nodiscard]] double lr() const {
    return std::visit([](const auto& rule) { return rule.lr; }, rule_);
  }

 private:
  std::variant<SGD, Adagrad, Adam, FTRL> rule_;
};

/// The rows of a sparse table, and how they learn.
struct SparseOptions {
  /// Floats in a row, from 1 to 4096.
  std::int64_t width = 16;
  SparseOptimizer optimizer = Adagrad{};
  /// A row starts uniformly between -initial_range and initial_range, as a function of `seed` and its key.
  double initial_range = 0.01;
  std::uint64_t seed = 0;
  /// A key gets a row of its own with its n-th update. Until then it reads as it started, its gradients are
  /// dropped, and it takes only a counter.
  std::int64_t admit_at = 1;
  /// A key that has had no update for more than this many steps is forgotten. Zero means never.
  std::int64_t max_age = 0;
  /// What one shard may take. An update that needs more, or more than its server has free, throws
  /// OutOfMemory. Zero leaves only the second limit.
  std::uint64_t max_shard_bytes = 0;
};

/// What a sparse table holds. Forgotten keys count until their memory is reused.
struct SparseCounts {
  std::uint64_t rows = 0;
  /// Keys that are not yet admitted.
  std::uint64_t candidates = 0;
  /// Keys, rows, optimizer state and index.
  std::uint64_t bytes = 0;
};

}  // namespace gradwire
