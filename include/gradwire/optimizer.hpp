#pragma once

#include <variant>

namespace gradwire {

/// Stochastic gradient descent, as torch.optim.SGD.
struct SGD {
  double lr = 0.01;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// Adam with decoupled weight decay, as torch.optim.AdamW.
struct AdamW {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.01;
};

/// Any one of the update rules above.
class Optimizer {
 public:
  Optimizer(const SGD& rule) : rule_(rule) {}
  Optimizer(const AdamW& rule) : rule_(rule) {}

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
  std::variant<SGD, AdamW> rule_;
};

}  // namespace gradwire
