#include "train/replica.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "tensor/objections.hpp"
#include "train/agreement.hpp"
#include "train/core_share.hpp"
#include "train/gradient_pass.hpp"

namespace gradwire::train {
namespace {

std::vector<bool> trainable_set(const Arenas& arenas) {
  std::vector<bool> trainable;
  for (const Tensor& parameter : arenas.tensors()) trainable.push_back(parameter.requires_grad());
  return trainable;
}

int choose_threads(Communicator& world, int requested) {
  const int fair = share_cores(world);  // even so: other ranks may need this one's answer
  return requested > 0 ? requested : fair;
}

/// One rank may run out of memory where the others do not.
template <class Make>
auto made_by_all(FailureRelay& failures, const Make& make) {
  decltype(make()) made;
  failures.guard("setting up", [&] { made = make(); });
  failures.settle();
  return made;
}

/// For work that no collective can carry the failure of, as when the GPU is lost. The other ranks would wait
/// for this one until it left.
template <class Work>
auto or_abort(Communicator& world, const Work& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    world.abort(error.what());
    throw;
  }
}

}  // namespace

Replica::Replica(Communicator& world, FailureRelay& failures, std::vector<NamedTensor> parameters,
                 LossFunction loss, const Optimizer& optimizer, const TrainerOptions& options)
    : world_(world),
      failures_(failures),
      loss_(std::move(loss)),
      options_(options),
      threads_(choose_threads(world, options.threads)),
      arenas_(made_by_all(
          failures, [&] { return std::make_unique<Arenas>(world, std::move(parameters), *options.device); })),
      buckets_(arenas_->extents(), trainable_set(*arenas_), options.bucket_bytes),
      updater_(made_by_all(failures, [&] { return make_allreduce_updater(world, *arenas_, optimizer); })),
      statuses_(world) {}

void Replica::spread_weights() { spread_arena(world_, arenas_->weights()); }

Context Replica::settings(bool recording) const {
  return {
      .threads = threads_, .tf32 = options_.tf32 ? options_.tf32 : context().tf32, .recording = recording};
}

StepOutcome Replica::step(const Batch& batch, const SamplePosition& position, double lr,
                          std::atomic<bool>& stop) {
  const ContextScope scope(settings(true));
  const DeviceScope on_device(device());
  follow_frozen_set();

  GradientPass pass(*arenas_, buckets_, *updater_);
  failures_.guard("the loss", [&] { pass.run(loss_, batch.to(device()), options_.micro_batch, position); });
  or_abort(world_, [&] { pass.send_rest(); });
  failures_.guard("the loss", [&] { pass.read_results(); });
  if (failures_.failed()) forget_objections();
  updater_->wait();

  const Status all = statuses_.combine({.tally = pass.tally(),
                                        .used = pass.used(),
                                        .stop = stop.exchange(false),
                                        .non_finite = pass.non_finite().has_value(),
                                        .failed = failures_.failed()});
  if (all.failed) failures_.settle();

  StepOutcome outcome{.tally = all.tally, .skipped = all.non_finite, .stop = all.stop};
  if (all.non_finite) {
    skip_step(position.step + 1, pass.non_finite());
  } else if (all.tally.loss.weight > 0) {
    skipped_in_a_row_ = 0;
    outcome.gradient_norm = or_abort(world_, [&] { return update(all, lr); });
  }
  return outcome;
}

/// If only some ranks have changed their set, their check meets the others' buckets: a Mismatch as well.
void Replica::follow_frozen_set() {
  const std::vector<bool> trainable = trainable_set(*arenas_);
  if (trainable == buckets_.trainable()) return;
  try {
    require_agreement(world_, "step", facts_of(arenas_->parameters()));
  } catch (const Mismatch& error) {
    fail<Mismatch>("{} (all ranks must freeze or unfreeze the same parameters before the same step)",
                   error.what());
  }
  buckets_ = BucketQueue(arenas_->extents(), trainable, options_.bucket_bytes);
}

void Replica::skip_step(std::uint64_t step, std::optional<std::size_t> own_non_finite) {
  std::string finding;
  if (own_non_finite) {
    finding = fmt::format("the gradient of '{}' is not finite on {}",
                          arenas_->parameters()[*own_non_finite].name, world_.describe(world_.rank()));
  }
  const Statement first = first_statement(world_, finding);
  if (++skipped_in_a_row_ < options_.max_skipped_steps) {
    log(LogLevel::warning, "step {} is skipped: {}", step, first.text);
    return;
  }
  const std::string message = fmt::format(
      "step {}: {}, which makes {} such steps in a row. Check the data, or lower the learning rate", step,
      first.text, skipped_in_a_row_);
  if (first.rank == world_.rank()) throw Error(message);
  throw PeerError(first.rank, message);
}

std::optional<double> Replica::update(const Status& all, double lr) {
  if (std::ranges::count(all.used, true) == 0 && !std::exchange(warned_of_no_gradient_, true)) {
    log(LogLevel::warning,
        "the loss depends on no trainable parameter of the model, so the step changes nothing");
  }
  double scale = 1 / all.tally.loss.weight;
  std::optional<double> norm;
  if (options_.clip_norm > 0) {
    constexpr double epsilon = 1e-6;  // as in torch.nn.utils.clip_grad_norm_
    norm = scale * updater_->gradient_norm(all.used);
    scale *= std::min(1.0, options_.clip_norm / (*norm + epsilon));
  }
  updater_->update({.used = all.used, .gradient_scale = static_cast<float>(scale), .lr = lr});
  return norm;
}

}  // namespace gradwire::train
