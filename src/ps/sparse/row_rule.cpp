#include "ps/sparse/row_rule.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/random.hpp"
#include "ps/sparse/record.hpp"

namespace gradwire::ps {
namespace {

float narrow(double value) { return static_cast<float>(value); }

// A step changes one weight, whose state lies at multiples of `width` behind it.

auto step_of(const SGD& /*rule*/, const Update& update) {
  return [lr = narrow(update.lr)](float* weight, std::size_t /*width*/, float gradient) {
    *weight -= lr * gradient;
  };
}

auto step_of(const Adagrad& rule, const Update& update) {
  return [lr = narrow(update.lr), eps = narrow(rule.eps)](float* weight, std::size_t width, float gradient) {
    const float sum = weight[width] += gradient * gradient;
    *weight -= lr * (gradient / (std::sqrt(sum) + eps));
  };
}

auto step_of(const Adam& rule, const Update& update) {
  const auto steps = static_cast<double>(std::max<std::int64_t>(update.step, 1));
  const float step_size =
      narrow(update.lr * std::sqrt(1 - std::pow(rule.beta2, steps)) / (1 - std::pow(rule.beta1, steps)));
  const float mean_rate = narrow(1 - rule.beta1);
  const float square_rate = narrow(1 - rule.beta2);
  const float eps = narrow(rule.eps);
  return [=](float* weight, std::size_t width, float gradient) {
    const float mean = weight[width] += (gradient - weight[width]) * mean_rate;
    const float square = weight[2 * width] += (gradient * gradient - weight[2 * width]) * square_rate;
    *weight -= step_size * (mean / (std::sqrt(square) + eps));
  };
}

// The paper keeps z and derives the weight from it, so the first update would wipe out an initial row, and a
// new lr would rescale every weight. But z = clip(z, l1) - weight / rate, so keeping the clipped part is
// enough. At a constant lr the steps are the paper's, and otherwise lr scales only the step at hand.
auto step_of(const FTRL& rule, const Update& update) {
  const float lr = narrow(update.lr);
  const float offset = narrow(std::max(rule.beta + update.lr * rule.l2, 1e-10));
  const float l1 = narrow(rule.l1);
  return [=](float* weight, std::size_t width, float gradient) {
    const float n = weight[width] += gradient * gradient;
    const float clipped_z = weight[2 * width];
    const float rate = lr / (offset + std::sqrt(n));
    const float unshrunk = *weight - rate * (clipped_z + gradient);
    const float shrinkage = std::min(std::max(unshrunk, -rate * l1), rate * l1);
    *weight = unshrunk - shrinkage;
    weight[2 * width] = rate > 0 ? -shrinkage / rate : clipped_z;
  };
}

template <class Step>
void for_each_weight(const Step step, std::span<float* const> rows, std::size_t width, const float* gradients,
                     float scale) {
  for (float* const row : rows) {
    if (row != nullptr) {
#pragma omp simd
      for (std::size_t i = 0; i < width; ++i) step(row + i, width, gradients[i] * scale);
    }
    gradients += width;
  }
}

}  // namespace

RowRule::RowRule(const SparseOptions& options)
    : optimizer_(options.optimizer),
      width_(static_cast<std::size_t>(options.width)),
      floats_(floats_per_key(options)),
      seed_(options.seed),
      initial_range_(narrow(options.initial_range)) {
  if (const auto* adagrad = optimizer_.get_if<Adagrad>())
    initial_state_ = narrow(adagrad->initial_accumulator);
}

// Saved tables rely on these values: a key without a row must read the same after loading.
void RowRule::start_weights(Key key, float* weights) const {
  if (initial_range_ == 0) {
    std::fill_n(weights, width_, 0.0F);
    return;
  }
  const std::uint64_t stream = random_word(seed_, key);
  // Four at a time, from the top 24 bits of each half of a word.
  using Words = std::uint64_t __attribute__((vector_size(16)));
  using Halves = std::int32_t __attribute__((vector_size(16)));
  using Floats = float __attribute__((vector_size(16)));
  const auto four_from = [stream, range = initial_range_](std::size_t first) {
    const Words words{random_word(stream, first / 2), random_word(stream, first / 2 + 1)};
    return __builtin_convertvector(std::bit_cast<Halves>(words) >> 8, Floats) * 0x1p-23F * range;
  };
  std::size_t first = 0;
  for (; first + 4 <= width_; first += 4)
    store(four_from(first), reinterpret_cast<std::byte*>(weights + first));
  if (first == width_) return;
  const Floats last = four_from(first);
  for (std::size_t i = first; i < width_; ++i) weights[i] = last[i - first];
}

void RowRule::start_row(Key key, float* row) const {
  start_weights(key, row);
  std::fill(row + width_, row + floats_, initial_state_);
}

void RowRule::apply(std::span<float* const> rows, const float* gradients, const Update& update) const {
  const auto apply_if = [&](const auto* rule) {
    if (rule == nullptr) return;
    for_each_weight(step_of(*rule, update), rows, width_, gradients, narrow(update.scale));
  };
  apply_if(optimizer_.get_if<SGD>());
  apply_if(optimizer_.get_if<Adagrad>());
  apply_if(optimizer_.get_if<Adam>());
  apply_if(optimizer_.get_if<FTRL>());
}

}  // namespace gradwire::ps
