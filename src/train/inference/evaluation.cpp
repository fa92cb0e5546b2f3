#include <span>
#include <vector>

#include "base/fail.hpp"
#include "base/timeline.hpp"
#include "kernels/cpu/fixed_division.hpp"
#include "tensor/objections.hpp"
#include "tensor/transfer.hpp"
#include "train/feed.hpp"
#include "train/inference/auc.hpp"
#include "train/step/micro_batches.hpp"
#include "train/step/ordered_tally.hpp"
#include "train/step/replica.hpp"

namespace gradwire::train {
namespace {

constexpr std::uint64_t no_step = std::uint64_t{1} << 63U;

void check_predictions(const Loss& loss) {
  const auto& [scores, labels] = *loss.predictions;
  if (!scores.defined() || !labels.defined()) fail("the loss function's predictions lack scores or labels");
  if (scores.dtype() != DType::float32 || labels.dtype() != DType::float32 ||
      scores.shape().elements() != labels.shape().elements()) {
    fail(
        "the loss function's predictions have {} scores of shape {} and {} labels of shape {}. Both must be "
        "float32, with a label for each score",
        to_string(scores.dtype()), to_string(scores.shape()), to_string(labels.dtype()),
        to_string(labels.shape()));
  }
  if (loss.metrics.contains("auc")) fail("the loss function returned both predictions and a metric 'auc'");
}

/// Runs the loss on a batch, and waits for the device once.
Tally measure(const LossFunction& loss_of, const Batch& batch, std::int64_t micro_batch, AucHistogram& auc) {
  OpenTally open;
  std::vector<Tensor> wanted;  // scores and labels in turn, and then the means
  for_each_micro_batch(batch, micro_batch, [&](const Batch& part, Range range) {
    const Loss loss = loss_of(part);
    open.add(loss, range.size());
    if (!loss.predictions) return;
    check_predictions(loss);
    // Memory that the loss function borrowed may change in its next call.
    wanted.push_back(loss.predictions->scores.clone());
    wanted.push_back(loss.predictions->labels.clone());
  });
  const std::size_t first_mean = wanted.size();
  wanted.insert(wanted.end(), open.means().begin(), open.means().end());
  const std::vector<Tensor> on_host = to_host(wanted);
  for (std::size_t index = 0; index < first_mean; index += 2) {
    auc.add(on_host[index].values(), on_host[index + 1].values());
  }
  raise_objections();
  return open.close(std::span{on_host}.subspan(first_mean));
}

}  // namespace

Evaluation Replica::evaluate(Source data, std::int64_t batch) {
  synchronize();
  const TraceSpan span(Track::steps, "evaluation");
  const ContextScope scope(settings(false));
  const DeviceScope on_device(device());
  const kernels::cpu::FixedDivision division(options_.reproducible);
  agree_on_outline(world_, failures_, "evaluate", data, batch);

  Tally tally;
  AucHistogram auc;
  // In a reproducible run, micro-batches are numbered through the whole pass.
  const std::int64_t granule = options_.reproducible ? options_.micro_batch : 1;
  OrderedTally ordered;
  std::int64_t numbers = 0;
  const auto measure_fixed = [&](const Batch& part, std::int64_t number) {
    Context own_numbers = context();  // for a loss that draws noise even here
    own_numbers.position = {options_.seed, no_step, static_cast<std::uint64_t>(number * granule),
                            part.size()};
    const ContextScope at_position(own_numbers);
    const Tally own = measure(loss_, part, 0, auc);
    tally += own;
    ordered.add(number, own);
  };
  for (Feed feed(world_, failures_, {"evaluate", "evaluation"}, data,
                 {.batch = batch, .device = device(), .threads = threads(), .granule = granule});
       feed.chunk(); feed.advance()) {
    const Share share = feed.take();
    failures_.guard("evaluation", [&] {
      if (options_.reproducible) {
        for_each_fixed_micro_batch(share.batch, granule, numbers + share.first_sample / granule,
                                   measure_fixed);
      } else {
        tally += measure(loss_, share.batch, options_.micro_batch, auc);
      }
    });
    numbers += steps_per_epoch(share.global_samples, granule);
    if (failures_.failed()) forget_objections();
  }
  tally = statuses_.combine({.tally = tally}).tally;
  Evaluation result = (options_.reproducible ? ordered.combine(world_, numbers, tally) : tally).means();
  if (const std::optional<double> area = auc.combine(world_)) result.metrics["auc"] = *area;
  return result;
}

}  // namespace gradwire::train
