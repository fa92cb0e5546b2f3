#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/optimizer.cpp"
#include <hwy/foreach_target.h>

#include <limits>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

/// The state of a weight that gets no gradient decays into denormals, on which processors are very slow.
HWY_INLINE Vector flushed(Vector x) {
  return hn::IfThenZeroElse(hn::Abs(x) < splat(std::numeric_limits<float>::min()), x);
}

HWY_INLINE void update_at(const SgdUpdate& sgd, Index i, Index count) {
  const Vector weight = load_some(sgd.weights + i, count);
  Vector step = load_some(sgd.gradients + i, count) * splat(sgd.gradient_scale);
  step = hn::MulAdd(weight, splat(sgd.weight_decay), step);
  if (sgd.velocity != nullptr) {
    const Vector velocity =
        flushed(hn::MulAdd(load_some(sgd.velocity + i, count), splat(sgd.momentum), step));
    store_some(velocity, sgd.velocity + i, count);
    step = sgd.nesterov ? hn::MulAdd(velocity, splat(sgd.momentum), step) : velocity;
  }
  store_some(hn::NegMulAdd(step, splat(sgd.lr), weight), sgd.weights + i, count);
}

HWY_INLINE void update_at(const AdamWUpdate& adam, Index i, Index count) {
  const Vector gradient = load_some(adam.gradients + i, count) * splat(adam.gradient_scale);
  const Vector weight = load_some(adam.weights + i, count) * splat(adam.shrink);
  Vector mean = load_some(adam.mean + i, count);
  Vector square_mean = load_some(adam.square_mean + i, count);
  mean = flushed(hn::MulAdd(gradient - mean, splat(adam.mean_rate), mean));
  square_mean = flushed(
      hn::MulAdd(hn::MulSub(gradient, gradient, square_mean), splat(adam.square_mean_rate), square_mean));
  const Vector direction = mean / (hn::Sqrt(square_mean) + splat(adam.eps));
  store_some(mean, adam.mean + i, count);
  store_some(square_mean, adam.square_mean + i, count);
  store_some(hn::NegMulAdd(direction, splat(adam.step_size), weight), adam.weights + i, count);
}

std::array<const float*, 3> arrays_of(const SgdUpdate& sgd) {
  return {sgd.weights, sgd.gradients, sgd.velocity != nullptr ? sgd.velocity : sgd.weights};
}

std::array<const float*, 4> arrays_of(const AdamWUpdate& adam) {
  return {adam.weights, adam.gradients, adam.mean, adam.square_mean};
}

// By value, so that the compiler knows that no store changes the settings.
template <class Update>
void update_range(const Update update, Index begin, Index end) {
  // The loop waits for memory, and the processor's own prefetching stops at each page.
  constexpr Index ahead = 512;
  Index i = begin;
  for (; i + ahead < end; i += line_floats) {
    for (const float* array : arrays_of(update)) __builtin_prefetch(array + i + ahead);
    for (Index lane = 0; lane < line_floats; lane += lanes) update_at(update, i + lane, lanes);
  }
  for (; i < end; i += lanes) update_at(update, i, end - i);
}

}  // namespace

void run_sgd(const SgdUpdate& update) {
  parallel_for(update.count, 1, [&](Index begin, Index end) { update_range(update, begin, end); });
}

void run_adamw(const AdamWUpdate& update) {
  parallel_for(update.count, 2, [&](Index begin, Index end) { update_range(update, begin, end); });
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {
GRADWIRE_DISPATCH(SgdUpdate, run_sgd)
GRADWIRE_DISPATCH(AdamWUpdate, run_adamw)
}  // namespace gradwire::kernels::cpu
#endif
