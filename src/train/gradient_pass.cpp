#include "train/gradient_pass.hpp"

#include <algorithm>
#include <limits>

#include "nn/optimizer.hpp"
#include "tensor/backward.hpp"
#include "train/micro_batches.hpp"

namespace gradwire::train {
namespace {

/// A gradient whose square overflows counts as infinite: the sum over the ranks, or AdamW, would make it so.
bool is_finite(std::span<const float> gradient) {
  return sum_of_squares(gradient) <= std::numeric_limits<float>::max();
}

}  // namespace

GradientPass::GradientPass(Arenas& arenas, BucketQueue& buckets, Strategy& strategy)
    : arenas_(arenas), buckets_(buckets), strategy_(strategy), used_(arenas.size()) {
  arenas.attach();
  buckets.restart();
}

GradientPass::~GradientPass() {
  // The arena holds weighted sums, which `Tensor::grad` must not pass off as gradients.
  for (const Tensor& parameter : arenas_.tensors()) parameter.clear_grad();
}

void GradientPass::run(const LossFunction& loss, const Batch& batch, std::int64_t micro_batch,
                       const SamplePosition& position) {
  for_each_micro_batch(batch, micro_batch, [&](const Batch& part, Range range) {
    const ContextScope scope({
        .threads = context().threads,
        .training = true,
        .position = {position.seed, position.step, position.first_sample + range.begin, range.size()},
        .gathering_gradients = true,
    });
    const Loss result = loss(part);
    const Tally tally = tally_of(result, range.size());
    tally_ += tally;
    if (tally.loss.weight > 0) backward(result.mean, tally.loss.weight, range.end == batch.size());
  });
}

void GradientPass::backward(const Tensor& loss, double weight, bool last) {
  BackwardPass pass(loss, arenas_.tensors());
  for (std::size_t index = 0; index < arenas_.size(); ++index) {
    if (pass.reaches(index) && buckets_.awaits(index)) {
      used_[index] = true;
    } else if (last) {
      release(index);  // or it would hold up its bucket, and all later ones, until backward has ended
    }
  }
  pass.run(static_cast<float>(weight), [&](std::size_t index) {
    if (last) release(index);
  });
}

void GradientPass::release(std::size_t parameter) {
  if (!buckets_.awaits(parameter)) return;
  const std::span<float> gradient = arenas_.extents()[parameter].of(arenas_.gradients());
  if (!used_[parameter]) {
    std::ranges::fill(gradient, 0.0F);
  } else if (!non_finite_ && !is_finite(gradient)) {  // now it is in cache, and still this rank's alone
    non_finite_ = parameter;
  }
  buckets_.mark_ready(parameter);
  while (const std::optional<Bucket> bucket = buckets_.pop()) strategy_.send(*bucket);
}

void GradientPass::finish() {
  for (std::size_t index = arenas_.size(); index-- > 0;) release(index);
  strategy_.wait();
}

}  // namespace gradwire::train
