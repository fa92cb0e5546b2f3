#include "tensor/real.hpp"

#include <algorithm>
#include <deque>

namespace reference {
namespace {

struct Dependency {
  std::uint32_t result;
  std::uint32_t argument;
  double slope;
};

std::deque<Dependency> history;
std::uint32_t next_id = 0;

}  // namespace

Real::Real(double value) : value_(value), scale_(std::abs(value)), id_(next_id++) {}

void Real::add(const Real& term) {
  value_ += term.value_;
  depend_on(term, 1);
}

void Real::add_product(const Real& a, const Real& b) {
  value_ += a.value_ * b.value_;
  depend_on(a, b.value_);
  depend_on(b, a.value_);
}

void Real::depend_on(const Real& x, double slope) {
  scale_ += std::abs(slope) * x.scale_;
  history.push_back({id_, x.id_, slope});
}

Gradients::Gradients(std::span<const Real> outputs, std::span<const float> weights) : by_id_(next_id) {
  const auto add = [&](std::uint32_t id, double slope, Expected gradient) {
    by_id_[id].value += slope * gradient.value;
    by_id_[id].scale += std::abs(slope) * gradient.scale;
  };
  for (std::size_t i = 0; i < outputs.size(); ++i) add(outputs[i].id_, weights[i], {1, 1});
  std::for_each(history.rbegin(), history.rend(),
                [&](const Dependency& step) { add(step.argument, step.slope, by_id_[step.result]); });
}

void forget_history() {
  history.clear();
  next_id = 0;
}

}  // namespace reference
