#include "ps/declaration.hpp"

#include "base/fail.hpp"

namespace gradwire::ps {
namespace {

using Rule = Declaration::Rule;

Declaration of_rule(const SGD& sgd) {
  return {.rule = Rule::sgd, .settings = {sgd.lr, sgd.momentum, sgd.weight_decay, sgd.nesterov ? 1.0 : 0.0}};
}

Declaration of_rule(const AdamW& adam) {
  return {.rule = Rule::adamw, .settings = {adam.lr, adam.beta1, adam.beta2, adam.eps, adam.weight_decay}};
}

Declaration of_rule(const SparseOptimizer& optimizer) {
  if (const auto* adagrad = optimizer.get_if<Adagrad>())
    return {.rule = Rule::adagrad, .settings = {adagrad->lr, adagrad->initial_accumulator, adagrad->eps}};
  if (const auto* adam = optimizer.get_if<Adam>())
    return {.rule = Rule::adam, .settings = {adam->lr, adam->beta1, adam->beta2, adam->eps}};
  if (const auto* ftrl = optimizer.get_if<FTRL>())
    return {.rule = Rule::ftrl, .settings = {ftrl->lr, ftrl->beta, ftrl->l1, ftrl->l2}};
  return of_rule(*optimizer.get_if<SGD>());
}

SparseOptimizer sparse_optimizer(const Declaration& declaration) {
  const auto& [lr, second, third, fourth, fifth] = declaration.settings;
  if (declaration.rule == Rule::sgd) return SGD{lr, second, third, fourth != 0};
  if (declaration.rule == Rule::adagrad) return Adagrad{lr, second, third};
  if (declaration.rule == Rule::adam) return Adam{lr, second, third, fourth};
  if (declaration.rule == Rule::ftrl) return FTRL{lr, second, third, fourth};
  fail("this server does not know the table's optimizer");
}

}  // namespace

Declaration Declaration::of_dense(std::uint64_t floats, const Optimizer& optimizer) {
  const auto* sgd = optimizer.get_if<SGD>();
  Declaration declaration = sgd != nullptr ? of_rule(*sgd) : of_rule(*optimizer.get_if<AdamW>());
  declaration.floats = floats;
  return declaration;
}

Declaration Declaration::of_sparse(const SparseOptions& options) {
  const Declaration optimizer = of_rule(options.optimizer);
  return {.is_sparse = 1,
          .rule = optimizer.rule,
          .settings = optimizer.settings,
          .floats = static_cast<std::uint64_t>(options.width),
          .initial_range = options.initial_range,
          .seed = options.seed,
          .admit_at = options.admit_at,
          .max_age = options.max_age,
          .max_shard_bytes = options.max_shard_bytes};
}

Optimizer Declaration::dense_optimizer() const {
  const auto& [lr, second, third, fourth, fifth] = settings;
  if (rule == Rule::sgd) return SGD{lr, second, third, fourth != 0};
  if (rule == Rule::adamw) return AdamW{lr, second, third, fourth, fifth};
  fail("this server does not know the table's optimizer");
}

SparseOptions Declaration::sparse_options() const {
  return {.width = static_cast<std::int64_t>(floats),
          .optimizer = sparse_optimizer(*this),
          .initial_range = initial_range,
          .seed = seed,
          .admit_at = admit_at,
          .max_age = max_age,
          .max_shard_bytes = max_shard_bytes};
}

}  // namespace gradwire::ps
