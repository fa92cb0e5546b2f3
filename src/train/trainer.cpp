#include <gradwire/trainer.hpp>

#include "base/fail.hpp"
#include "tensor/random.hpp"
#include "train/elastic/elasticity.hpp"
#include "train/fit.hpp"
#include "train/observing/usage_report.hpp"
#include "train/run.hpp"

namespace gradwire {
namespace {

using Needs = train::Elasticity::Needs;
using Pause = train::LoopMeter::Pause;
using State = train::RunTag::State;

template <class Data>
std::optional<Source> source_of(const std::shared_ptr<Data>& data) {
  return data ? std::optional<Source>(*data) : std::nullopt;
}

}  // namespace

class Trainer::Impl : public train::Run {
 public:
  Impl(Communicator& world, Module& model, const LossFunction& loss, const Optimizer& optimizer,
       const TrainerOptions& options)
      : Run(world, model, loss, optimizer, options), elasticity_(world, *this) {}

  [[nodiscard]] train::Elasticity& elasticity() { return elasticity_; }
  [[nodiscard]] train::LoopMeter& loop() { return loop_; }

  /// If a callback throws on one rank before a collective that it makes on the others, the ranks' calls no
  /// longer match, and nothing can carry the cause. It is logged at least.
  FitResult fit(std::optional<Source> train, std::optional<Source> test, const FitOptions& options) {
    train::Effort effort;
    loop_ = {};
    recorder().set_outcome(State::running);
    try {
      FitResult result = elasticity_.repeat(Needs::this_step_or_later,
                                            [&] { return train::fit(*this, train, test, options, effort); });
      recorder().set_outcome(result.stopped ? State::stopped : State::finished);
      return result;
    } catch (const std::exception& error) {
      if (dynamic_cast<const Mismatch*>(&error) != nullptr) failures().abandon();
      unreported_step().reset();
      throw;
    }
  }

  Evaluation evaluate(Source data, const EvaluateOptions& options) {
    const Pause pause(loop_);
    return elasticity_.repeat(Needs::this_step,
                              [&] { return Run::evaluate(data, options.batch, train::evaluate_curves); });
  }

  Usage usage() {
    const bool is_in_fit = elasticity_.is_in_call();
    Usage usage = elasticity_.repeat(Needs::this_step, [&] {
      synchronize();
      if (!is_in_fit) begin_tentative();
      Usage found = train::report_usage(*this, loop_.meter(), train::Loop::own);
      failures().settle();
      return found;
    });
    loop_ = {};
    return usage;
  }

 private:
  train::Elasticity elasticity_;
  train::LoopMeter loop_;
};

Trainer::Trainer(Communicator& world, Module& model, const LossFunction& loss, const Optimizer& optimizer,
                 const TrainerOptions& options) {
  try {
    impl_ = std::make_unique<Impl>(world, model, loss, optimizer, options);
  } catch (const PeerLost&) {
    if (options.elastic) world.close();  // ranks that have their Trainer would wait for this one
    throw;
  }
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

FitResult Trainer::fit(const DataSplits& data, const FitOptions& options) {
  return impl_->fit(source_of(data.train), source_of(data.test), options);
}

FitResult Trainer::fit(const Dataset& train, const FitOptions& options) {
  return impl_->fit(train, std::nullopt, options);
}

FitResult Trainer::fit(const StreamSplits& data, const FitOptions& options) {
  return impl_->fit(source_of(data.train), source_of(data.test), options);
}

FitResult Trainer::fit(const DataStream& train, const FitOptions& options) {
  return impl_->fit(train, std::nullopt, options);
}

StepResult Trainer::step(const Batch& batch) {
  // Where this share lies in the global batch is unknown, so each rank gets dropout masks of its own.
  const SamplePosition position{.seed = random_word(impl_->options().seed, impl_->world().rank()),
                                .step = static_cast<std::uint64_t>(steps())};
  impl_->recorder().set_outcome(State::running);
  return impl_->elasticity().step([&] {
    StepResult result = impl_->loop().measure(batch.size(), impl_->world().era(), impl_->world().size(), [&] {
      return impl_->step(batch, position, impl_->options().schedule, train::Run::InEpoch::no);
    });
    const Pause pause(impl_->loop());
    impl_->replica().throw_if_cut_short();
    result.samples > 0 ? impl_->save_if_due() : impl_->write_trace();
    impl_->recorder().set_outcome(State::stopped);
    return result;
  });
}

void Trainer::synchronize() {
  const Pause pause(impl_->loop());
  impl_->elasticity().repeat(Needs::this_step, [&] {
    impl_->synchronize();
    return true;
  });
}

Evaluation Trainer::evaluate(const Dataset& data, const EvaluateOptions& options) {
  return impl_->evaluate(data, options);
}

Evaluation Trainer::evaluate(const DataStream& data, const EvaluateOptions& options) {
  return impl_->evaluate(data, options);
}

Usage Trainer::usage() { return impl_->usage(); }

void Trainer::save() {
  const Pause pause(impl_->loop());
  impl_->elasticity().repeat(Needs::this_step, [&] {
    if (impl_->world().rank() == 0 && impl_->options().out.empty()) {
      impl_->failures().guard("saving", [] { fail("save: the Trainer has no folder in `out`"); });
    }
    impl_->save();
    impl_->recorder().finish_writing();
    return true;
  });
}

const train::Snapshots& TrainerAccess::snapshots(const Trainer& trainer) {
  return trainer.impl_->replica().snapshots();
}

void Trainer::request_stop() noexcept { impl_->request_stop(); }
std::int64_t Trainer::steps() const { return impl_->progress().steps; }
int Trainer::threads() const { return impl_->replica().threads(); }
Device Trainer::device() const { return impl_->replica().device(); }
std::string Trainer::transport() const { return impl_->world().transport(device()); }
TrafficStats Trainer::traffic() const { return impl_->replica().traffic(); }
std::uint64_t Trainer::pushed_bytes() const { return impl_->replica().pushed_bytes(); }

}  // namespace gradwire
