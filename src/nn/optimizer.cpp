#include "nn/optimizer.hpp"

#include <cmath>
#include <limits>

#include "base/fail.hpp"
#include "tensor/impl.hpp"

namespace gradwire {
namespace {

void require_below(std::string_view rule, std::string_view setting, double value,
                   double limit = std::numeric_limits<float>::max()) {
  if (value >= 0 && value < limit) return;
  fail("{}: {} must be at least 0 and {}, not {}", rule, setting, limit == 1 ? "below 1" : "finite", value);
}

float narrow(double value) { return static_cast<float>(value); }

kernels::SgdUpdate kernel_for(const SGD& sgd, const ParameterUpdate& update) {
  return {.count = std::ssize(update.weights),
          .weights = update.weights.data(),
          .gradients = update.gradients,
          .velocity = sgd.momentum != 0 ? update.state[0] : nullptr,
          .gradient_scale = update.gradient_scale,
          .lr = narrow(update.lr),
          .momentum = narrow(sgd.momentum),
          .weight_decay = narrow(sgd.weight_decay),
          .nesterov = sgd.nesterov};
}

kernels::AdamWUpdate kernel_for(const AdamW& adam, const ParameterUpdate& update) {
  // Both bias corrections fold into the step size and eps, which leaves one division an element.
  const auto updates = static_cast<double>(update.updates);
  const double mean_correction = 1 - std::pow(adam.beta1, updates);
  const double root_correction = std::sqrt(1 - std::pow(adam.beta2, updates));
  return {.count = std::ssize(update.weights),
          .weights = update.weights.data(),
          .gradients = update.gradients,
          .mean = update.state[0],
          .square_mean = update.state[1],
          .gradient_scale = update.gradient_scale,
          .mean_rate = narrow(1 - adam.beta1),
          .square_mean_rate = narrow(1 - adam.beta2),
          .shrink = narrow(1 - update.lr * adam.weight_decay),
          .step_size = narrow(update.lr * root_correction / mean_correction),
          .eps = narrow(adam.eps * root_correction)};
}

}  // namespace

void validate(const Optimizer& optimizer) {
  if (const auto* sgd = optimizer.get_if<SGD>()) {
    require_below("SGD", "lr", sgd->lr);
    require_below("SGD", "momentum", sgd->momentum, 1);
    require_below("SGD", "weight_decay", sgd->weight_decay);
    if (sgd->nesterov && sgd->momentum == 0) fail("SGD: nesterov needs momentum");
  } else if (const auto* adam = optimizer.get_if<AdamW>()) {
    require_below("AdamW", "lr", adam->lr);
    require_below("AdamW", "beta1", adam->beta1, 1);
    require_below("AdamW", "beta2", adam->beta2, 1);
    require_below("AdamW", "eps", adam->eps);
    require_below("AdamW", "weight_decay", adam->weight_decay);
    // A weight whose gradient has always been zero would become 0 / 0.
    if (adam->eps < 1e-30) fail("AdamW: eps must be at least 1e-30, not {}", adam->eps);
  }
}

std::string_view name_of(const Optimizer& optimizer) {
  return optimizer.get_if<SGD>() != nullptr ? "sgd" : "adamw";
}

std::string describe(const Optimizer& optimizer) {
  if (const auto* sgd = optimizer.get_if<SGD>()) {
    return fmt::format("SGD(lr {}, momentum {}, weight_decay {}, nesterov {})", sgd->lr, sgd->momentum,
                       sgd->weight_decay, sgd->nesterov);
  }
  const AdamW& adam = *optimizer.get_if<AdamW>();
  return fmt::format("AdamW(lr {}, beta1 {}, beta2 {}, eps {}, weight_decay {})", adam.lr, adam.beta1,
                     adam.beta2, adam.eps, adam.weight_decay);
}

std::vector<std::string_view> state_names(const Optimizer& optimizer) {
  const auto* sgd = optimizer.get_if<SGD>();
  if (sgd == nullptr) return {"exp_avg", "exp_avg_sq"};
  if (sgd->momentum != 0) return {"momentum_buffer"};
  return {};
}

void apply(const Optimizer& optimizer, const ParameterUpdate& update) {
  if (const auto* sgd = optimizer.get_if<SGD>()) launch(update.device, kernel_for(*sgd, update));
  if (const auto* adam = optimizer.get_if<AdamW>()) launch(update.device, kernel_for(*adam, update));
}

}  // namespace gradwire
