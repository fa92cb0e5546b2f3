#include "train/replica.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "ps/connect.hpp"
#include "tensor/objections.hpp"
#include "train/agreement.hpp"
#include "train/core_share.hpp"

namespace gradwire::train {
namespace {

int choose_threads(Communicator& world, int requested) {
  const int fair = share_cores(world);  // even so: other ranks may need this one's answer
  return requested > 0 ? requested : fair;
}

void add_to(TrafficStats& sum, const TrafficStats& term) {
  sum.sent_bytes += term.sent_bytes;
  sum.received_bytes += term.received_bytes;
  sum.staged_bytes += term.staged_bytes;
}

}  // namespace

Replica::Replica(Communicator& world, FailureRelay& failures, Trainable model, LossFunction loss,
                 const Optimizer& optimizer, const TrainerOptions& options)
    : world_(world),
      failures_(failures),
      loss_(std::move(loss)),
      options_(options),
      threads_(choose_threads(world, options.threads)),
      statuses_(world) {
  set_up(std::move(model), optimizer);
  trainable_ = trainable_set();
  buckets_.emplace(arenas_->extents(), trainable_, options.bucket_bytes);
}

void Replica::set_up(Trainable model, const Optimizer& optimizer) {
  const bool on_servers = options_.strategy == Strategy::ps;
  const bool is_stale = options_.staleness > 0;
  const Compression compression = world_.size() > 1 ? options_.compression : Compression::none;
  if (on_servers || std::ranges::any_of(model.bags, [](const auto& named) { return !named.bag->table; }))
    client_ = ps::connect(world_);
  if (on_servers && !is_stale) host_ = ranks_of_this_host(world_);
  if (is_stale) window_.emplace(world_, statuses_, options_.staleness);

  // One rank may run out of memory where the others do not.
  const auto by_all = [&](const auto& work) {
    failures_.guard("setting up", work);
    failures_.settle();
  };
  // No two parameters share a group, and with it a scale.
  const int parts = compression != Compression::none ? kernels::group_size : host_ ? host_->size() : 1;
  by_all([&] { arenas_.emplace(world_, std::move(model.parameters), *options_.device, parts); });
  if (on_servers) by_all([&] { arenas_->register_weights(world_); });
  by_all([&] { tables_.emplace(world_, std::move(model.bags), arenas_->size(), client_); });
  by_all([&] {
    if (!on_servers) {
      updater_ = make_allreduce_updater(world_, failures_, *arenas_, optimizer, compression);
      return;
    }
    auto servers = std::make_unique<ServerUpdater>(
        world_, failures_, client_, *arenas_, optimizer,
        ServerUpdater::Options{.host = host_ ? &*host_ : nullptr, .is_private = is_stale});
    servers_ = servers.get();
    updater_ = std::move(servers);
  });
}

Context Replica::settings(bool recording) const {
  return {.threads = threads_,
          .tf32 = options_.tf32 ? options_.tf32 : context().tf32,
          .precision = options_.precision,
          .recording = recording};
}

TrafficStats Replica::traffic() const {
  TrafficStats sum = world_.stats();
  if (host_) add_to(sum, host_->stats());
  if (client_) add_to(sum, ps::traffic_of(*client_));
  return sum;
}

StepOutcome Replica::step(const Batch& batch, const SamplePosition& position, double rate_share) {
  const ContextScope scope(settings(true));
  const DeviceScope on_device(device());
  take_model_back();
  follow_frozen_set();

  GradientPass pass(*arenas_, *buckets_, *updater_, *tables_);
  Status own = compute(pass, batch, position);
  return window_ ? finish_apart(pass, std::move(own), position.step + 1, rate_share)
                 : finish_together(pass, std::move(own), position.step + 1, rate_share);
}

/// After another Trainer's turn, the servers must learn what that has made of the weights.
void Replica::take_model_back() {
  if (servers_ == nullptr || arenas_->is_attached()) return;
  synchronize();
  arenas_->attach();
  servers_->spread_weights();
}

std::vector<bool> Replica::trainable_set() const {
  std::vector<bool> trainable;
  for (const Tensor& parameter : arenas_->tensors()) trainable.push_back(parameter.requires_grad());
  for (const ps::NamedBag& named : tables_->bags()) trainable.push_back(named.bag->stand_in.requires_grad());
  return trainable;
}

/// If only some ranks have changed their set, their check meets the others' step: a Mismatch as well.
void Replica::follow_frozen_set() {
  std::vector<bool> trainable = trainable_set();
  if (trainable == trainable_) return;
  try {
    synchronize();  // what is frozen now will not be pulled again
    require_agreement(world_, "step", facts_of(arenas_->parameters()));
    require_agreement(world_, "step", facts_of(tables_->bags()));
  } catch (const Mismatch& error) {
    fail<Mismatch>("{} (all ranks must freeze or unfreeze the same parameters before the same step)",
                   error.what());
  }
  // A frozen parameter is never pulled, so it may have been given new values here.
  if (servers_ != nullptr) servers_->spread_weights();
  trainable_ = std::move(trainable);
  buckets_.emplace(arenas_->extents(), trainable_, options_.bucket_bytes);
}

/// Leaves this rank's dense gradient where the updater wants it.
Status Replica::compute(GradientPass& pass, const Batch& batch, const SamplePosition& position) {
  failures_.guard("the loss", [&] { pass.run(loss_, batch.to(device()), options_.micro_batch, position); });
  or_abort(world_, [&] { pass.send_rest(); });
  failures_.guard("the loss", [&] { pass.read_results(); });
  if (failures_.failed()) forget_objections();

  Status own{.tally = pass.tally(), .used = pass.used(), .non_finite = pass.non_finite().has_value()};
  if (!window_ && !own.non_finite)
    failures_.guard("sending the rows' gradients", [&] { own.pushed_bytes += tables_->stage(); });
  // A server may refuse one rank's request. If the job has failed instead, the next collective says so.
  failures_.attempt("sending the gradients", [&] { own.pushed_bytes += updater_->wait(); });
  return own;
}

StepOutcome Replica::finish_together(const GradientPass& pass, Status own, std::uint64_t step,
                                     double rate_share) {
  own.stop = take_stop();
  own.failed = failures_.failed();
  const Status all = statuses_.combine(own);
  if (all.failed) failures_.settle();

  StepOutcome outcome{.tally = all.tally, .skipped = all.non_finite, .stop = all.stop};
  if (all.non_finite) {
    is_skipping_ = true;
    const Statement first = first_statement(world_, finding_of(pass));
    if (const auto verdict = count_skip(step, first.text)) {
      if (first.rank == world_.rank()) throw Error(*verdict);
      throw PeerError(first.rank, *verdict);
    }
    log(LogLevel::warning, "step {} is skipped: {}", step, first.text);
  } else if (all.tally.loss.weight > 0) {
    skipped_in_a_row_ = 0;
    outcome.gradient_norm = or_abort(world_, [&] { return update_together(all, rate_share); });
  }
  note_whole_step(all, outcome.gradient_norm);
  return outcome;
}

std::optional<double> Replica::update_together(const Status& all, double rate_share) {
  warn_if_unused(all.used);
  const double weight = all.tally.loss.weight;
  Update update{.used = all.used, .gradient_scale = 1 / weight, .rate_share = rate_share, .weight = weight};
  std::optional<double> norm;
  if (options_.clip_norm > 0) {
    const double dense_squares = updater_->gradient_squares(all.used);
    norm = update.gradient_scale * std::sqrt(dense_squares + tables_->gradient_squares(all.used));
    update.gradient_scale *= clipping_factor(*norm);
  }
  Works rows = tables_->commit(update);
  updater_->update(update);
  rows.wait();
  return norm;
}

std::string Replica::finding_of(const GradientPass& pass) const {
  if (!pass.non_finite()) return {};
  return fmt::format("the gradient of '{}' is not finite on {}", *pass.non_finite(),
                     world_.describe(world_.rank()));
}

/// An error's message, if that was one too many.
std::optional<std::string> Replica::count_skip(std::uint64_t step, const std::string& finding) {
  if (++skipped_in_a_row_ < options_.max_skipped_steps) return std::nullopt;
  return fmt::format(
      "step {}: {}, which makes {} such steps in a row. Check the data, or lower the learning rate", step,
      finding, skipped_in_a_row_);
}

double Replica::clipping_factor(double norm) const {
  constexpr double epsilon = 1e-6;  // as in torch.nn.utils.clip_grad_norm_
  return std::min(1.0, options_.clip_norm / (norm + epsilon));
}

void Replica::warn_if_unused(const std::vector<bool>& used) {
  if (std::ranges::count(used, true) > 0 || std::exchange(warned_of_no_gradient_, true)) return;
  log(LogLevel::warning,
      "the loss depends on no trainable parameter of the model, so the step changes nothing");
}

void Replica::note_whole_step(const Status& all, std::optional<double> gradient_norm) {
  pushed_bytes_ += all.pushed_bytes;
  if (all.non_finite || all.tally.loss.weight > 0) is_skipping_ = all.non_finite;
  if (all.tally.samples > 0) whole_steps_.push_back({all.tally, all.non_finite, gradient_norm});
}

}  // namespace gradwire::train
