#include "ps/sparse/rules.hpp"

#include <limits>

#include "base/fail.hpp"
#include "ps/sparse/record.hpp"

namespace gradwire::ps {
namespace {

void require_below(std::string_view owner, std::string_view setting, double value,
                   double limit = std::numeric_limits<float>::max()) {
  if (value >= 0 && value < limit) return;
  fail("{}: {} must be at least 0 and {}, not {}", owner, setting, limit == 1 ? "below 1" : "finite", value);
}

// Without it, a weight whose gradient has always been zero would become 0 / 0.
void require_eps(std::string_view rule, double eps) {
  require_below(rule, "eps", eps);
  if (eps < 1e-30) fail("{}: eps must be at least 1e-30, not {}", rule, eps);
}

void validate_rule(const SparseOptimizer& optimizer) {
  if (const auto* sgd = optimizer.get_if<SGD>()) {
    require_below("SGD", "lr", sgd->lr);
    if (sgd->momentum != 0 || sgd->weight_decay != 0 || sgd->nesterov) {
      fail(
          "SGD: a sparse table can have no momentum or weight_decay, which would change every row in "
          "every step; leave them out, or use Adam");
    }
  } else if (const auto* adagrad = optimizer.get_if<Adagrad>()) {
    require_below("Adagrad", "lr", adagrad->lr);
    require_below("Adagrad", "initial_accumulator", adagrad->initial_accumulator);
    require_eps("Adagrad", adagrad->eps);
  } else if (const auto* adam = optimizer.get_if<Adam>()) {
    require_below("Adam", "lr", adam->lr);
    require_below("Adam", "beta1", adam->beta1, 1);
    require_below("Adam", "beta2", adam->beta2, 1);
    require_eps("Adam", adam->eps);
  } else if (const auto* ftrl = optimizer.get_if<FTRL>()) {
    require_below("FTRL", "lr", ftrl->lr);
    require_below("FTRL", "beta", ftrl->beta);
    require_below("FTRL", "l1", ftrl->l1);
    require_below("FTRL", "l2", ftrl->l2);
  }
}

std::string settings_besides_lr(const SparseOptimizer& optimizer) {
  if (const auto* rule = optimizer.get_if<Adagrad>()) {
    return fmt::format(", initial_accumulator {}, eps {}", rule->initial_accumulator, rule->eps);
  }
  if (const auto* rule = optimizer.get_if<Adam>()) {
    return fmt::format(", beta1 {}, beta2 {}, eps {}", rule->beta1, rule->beta2, rule->eps);
  }
  if (const auto* rule = optimizer.get_if<FTRL>()) {
    return fmt::format(", beta {}, l1 {}, l2 {}", rule->beta, rule->l1, rule->l2);
  }
  return {};
}

}  // namespace

void validate(const SparseOptions& options) {
  if (options.width < 1 || options.width > max_row_width) {
    fail("SparseOptions: width must be from 1 to {}, not {}", max_row_width, options.width);
  }
  if (options.admit_at < 1 || options.admit_at > max_admit_at) {
    fail("SparseOptions: admit_at must be from 1 to {}, not {}", max_admit_at, options.admit_at);
  }
  if (options.max_age < 0) fail("SparseOptions: max_age must be at least 0, not {}", options.max_age);
  require_below("SparseOptions", "initial_range", options.initial_range);
  validate_rule(options.optimizer);
}

std::string_view name_of(const SparseOptimizer& optimizer) {
  if (optimizer.get_if<Adagrad>() != nullptr) return "adagrad";
  if (optimizer.get_if<Adam>() != nullptr) return "adam";
  return optimizer.get_if<FTRL>() != nullptr ? "ftrl" : "sgd";
}

std::vector<std::string_view> state_names(const SparseOptimizer& optimizer) {
  if (optimizer.get_if<Adagrad>() != nullptr) return {"sum"};
  if (optimizer.get_if<Adam>() != nullptr) return {"exp_avg", "exp_avg_sq"};
  if (optimizer.get_if<FTRL>() != nullptr) return {"n", "clipped_z"};
  return {};
}

std::size_t floats_per_key(const SparseOptions& options) {
  return static_cast<std::size_t>(options.width) * (1 + state_names(options.optimizer).size());
}

std::string describe(const SparseOptions& options) {
  return fmt::format(
      "width {}, {} (lr {}{}), initial_range {}, seed {}, admit_at {}, max_age {}, max_shard_bytes {}",
      options.width, name_of(options.optimizer), options.optimizer.lr(),
      settings_besides_lr(options.optimizer), options.initial_range, options.seed, options.admit_at,
      options.max_age, options.max_shard_bytes);
}

std::size_t record_bytes(const SparseOptions& options) {
  return sizeof(RecordHead) + (floats_per_key(options) * sizeof(float) + 7) / 8 * 8;
}

}  // namespace gradwire::ps
