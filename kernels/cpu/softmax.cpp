#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include <cmath>

#include "kernels/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

/// softmax(x) = exp(x - largest) / sum. The two stay apart, since their sum would round away small losses.
struct Normaliser {
  float largest;
  float sum;
};

Normaliser normaliser(const float* x, Index count) {
  Vector most = splat(-infinity);
  for (Index i = 0; i < count; i += lanes) most = hn::Max(most, load_some(x + i, count - i, -infinity));
  most = hn::MaxOfLanes(Floats{}, most);
  // Short runs are added up in float64, or the error would grow with a vocabulary's size.
  double sum = 0;
  for (Index i = 0; i < count;) {
    Vector run = zero();
    for (const Index end = std::min(count, i + 128 * lanes); i < end; i += lanes) {
      run += exp(load_some(x + i, count - i, -infinity) - most);
    }
    sum += total(run);
  }
  return {hn::GetLane(most), static_cast<float>(sum)};
}

void scaled_softmax(const float* x, float* y, Index count, float scale) {
  const Normaliser row = normaliser(x, count);
  for (Index i = 0; i < count; i += lanes) {
    const Vector power = exp(load_some(x + i, count - i, -infinity) - splat(row.largest));
    store_some(power * splat(scale / row.sum), y + i, count - i);
  }
}

void log_softmax(const float* x, float* y, Index count) {
  const Normaliser row = normaliser(x, count);
  const float log_sum = std::log(row.sum);
  for (Index i = 0; i < count; ++i) y[i] = (x[i] - row.largest) - log_sum;
}

template <class Body>
void for_rows(Index rows, Index columns, const Body& body) {
  parallel_for(rows, 4 * columns + 100, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) body(row, row * columns);
  });
}

}  // namespace

void run_softmax(const Softmax& softmax) {
  for_rows(softmax.rows, softmax.columns, [&](Index /*row*/, Index offset) {
    if (softmax.logarithm) {
      log_softmax(softmax.x + offset, softmax.y + offset, softmax.columns);
    } else {
      scaled_softmax(softmax.x + offset, softmax.y + offset, softmax.columns, 1);
    }
  });
}

void run_cross_entropy(const CrossEntropy& loss) {
  for_rows(loss.rows, loss.classes, [&](Index row, Index offset) {
    loss.losses[row] = 0;
    if (loss.labels[row] == loss.ignored) return;
    const Normaliser logits = normaliser(loss.logits + offset, loss.classes);
    loss.losses[row] = std::log(logits.sum) - (loss.logits[offset + loss.labels[row]] - logits.largest);
  });
}

void run_cross_entropy_backward(const CrossEntropyBackward& loss) {
  for_rows(loss.rows, loss.classes, [&](Index row, Index offset) {
    if (loss.labels[row] == loss.ignored) {
      std::fill_n(loss.dlogits + offset, loss.classes, 0.0F);
      return;
    }
    scaled_softmax(loss.logits + offset, loss.dlogits + offset, loss.classes, loss.dlosses[row]);
    loss.dlogits[offset + loss.labels[row]] -= loss.dlosses[row];
  });
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {
GRADWIRE_DISPATCH(Softmax, run_softmax)
GRADWIRE_DISPATCH(CrossEntropy, run_cross_entropy)
GRADWIRE_DISPATCH(CrossEntropyBackward, run_cross_entropy_backward)
}  // namespace gradwire::kernels::cpu
#endif
