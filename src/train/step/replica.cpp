#include "train/step/replica.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/timeline.hpp"
#include "kernels/cpu/fixed_division.hpp"
#include "ps/connect.hpp"
#include "tensor/objections.hpp"
#include "train/setup/agreement.hpp"
#include "train/setup/core_share.hpp"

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
      model_(std::move(model)),
      loss_(std::move(loss)),
      optimizer_(optimizer),
      options_(options),
      device_(options.device.value()),
      statuses_(world) {}

void Replica::set_up() {
  threads_ = choose_threads(world_, options_.threads);
  statuses_.forget_metrics();
  has_newcomers_ = false;
  build();
  plan_buckets();
  is_set_up_ = true;
}

void Replica::build() {
  const bool on_servers = options_.strategy == Strategy::ps;
  const bool is_sharded = options_.strategy == Strategy::sharded && world_.size() > 1;
  const bool is_stale = options_.staleness > 0;
  const Compression compression = world_.size() > 1 ? options_.compression : Compression::none;
  if (options_.elastic && (on_servers || !model_.bags.empty())) {
    connect_lasting();
  } else if (on_servers ||
             std::ranges::any_of(model_.bags, [](const auto& named) { return !named.bag->table; })) {
    client_ = ps::connect(world_);
  }
  if (on_servers && !is_stale) host_ = ranks_of_this_host(world_);
  if (is_stale) window_.emplace(world_, statuses_, options_.staleness);

  // One rank may run out of memory where the others do not.
  const auto by_all = [&](const auto& work) {
    failures_.guard("setting up", work);
    failures_.settle();
  };
  int parts = host_ ? host_->size() : 1;
  if (is_sharded) parts = floats_in_a_line * world_.size();
  // No two parameters share a group, and with it a scale.
  if (compression != Compression::none) parts = kernels::group_size;
  by_all([&] { arenas_.emplace(world_, model_.parameters, device_, parts); });
  by_all([&] { arenas_->move_weights_in(world_, on_servers || is_sharded); });
  by_all([&] {
    tables_.emplace(world_, model_.bags, arenas_->size(), client_);
    if (!buffers_) buffers_.emplace(model_.buffers, device_);
    if (!snapshots_) snapshots_.emplace(*arenas_, *buffers_, *tables_, mender_);
  });
  if (options_.sync_batch_norm && world_.size() > 1) peers_.emplace(world_, snapshots_->originals());
  by_all([&] {
    if (options_.reproducible) reproducible_.emplace(world_, failures_, *arenas_, *buffers_, options_);
    if (!on_servers) {
      updater_ = is_sharded
                     ? make_sharded_updater(world_, failures_, *arenas_, optimizer_, options_.bucket_bytes)
                     : make_allreduce_updater(world_, failures_, *arenas_, optimizer_, compression);
      return;
    }
    auto servers = std::make_unique<ServerUpdater>(
        world_, failures_, client_, *arenas_, optimizer_,
        ServerUpdater::Options{.host = host_ ? &*host_ : nullptr, .is_private = is_stale});
    servers_ = servers.get();
    updater_ = std::move(servers);
  });
}

void Replica::spread_model(std::int64_t steps) {
  snapshots_->change(steps, [&] {
    updater_->spread_weights();
    buffers_->spread(world_);
  });
}

Context Replica::settings(bool recording) const {
  return {.threads = threads_,
          .tf32 = options_.tf32 ? options_.tf32 : context().tf32,
          .precision = options_.precision,
          .recording = recording};
}

TrafficStats Replica::traffic() const {
  TrafficStats sum = earlier_traffic_;
  if (!is_set_up_) return sum;
  add_to(sum, world_.traffic());
  if (host_) add_to(sum, host_->traffic());
  if (peers_) add_to(sum, peers_->traffic());
  if (client_) add_to(sum, ps::traffic_of(*client_));
  return sum;
}

StepOutcome Replica::step(const Batch& batch, const SamplePosition& position, double rate_share) {
  const TraceSpan span(Track::steps, "step", static_cast<std::int64_t>(position.step) + 1);
  const ContextScope scope(settings(true));
  const DeviceScope on_device(device());
  const kernels::cpu::FixedDivision division(options_.reproducible);
  take_model_back();
  follow_frozen_set();
  if (reproducible_) reproducible_->begin(batch.size(), trainable_);

  GradientPass pass(*arenas_, *buckets_, *updater_, *tables_, peers_ ? &*peers_ : nullptr);
  try {
    Status own = compute(pass, batch, position);
    return window_ ? finish_apart(pass, std::move(own), position.step + 1, rate_share)
                   : finish_together(std::move(own), position.step + 1, rate_share);
  } catch (...) {
    buffers_->undo();
    throw;
  }
}

/// After another Trainer's turn, the servers must learn what that has made of the weights.
void Replica::take_model_back() {
  if (arenas_->is_attached()) return;
  synchronize();
  snapshots_->change({}, [&] {
    arenas_->attach();
    if (servers_ != nullptr) servers_->spread_weights();
  });
}

std::vector<bool> Replica::trainable_set() const {
  std::vector<bool> trainable;
  for (const Tensor& tensor : model_.targets()) trainable.push_back(tensor.requires_grad());
  return trainable;
}

void Replica::set_trainable(const std::vector<bool>& learns) {
  const std::vector<Tensor> targets = model_.targets();
  for (std::size_t index = 0; index < targets.size(); ++index)
    targets[index].set_requires_grad(learns[index]);
}

void Replica::plan_buckets() {
  trainable_ = trainable_set();
  buckets_.emplace(arenas_->extents(), trainable_, options_.bucket_bytes);
}

/// If only some ranks have changed their set, their check meets the others' step: a Mismatch as well.
void Replica::follow_frozen_set() {
  if (trainable_set() == trainable_) return;
  try {
    synchronize();  // what is frozen now will not be pulled again
    require_same_frozen_set(world_, model_);
  } catch (const Mismatch& error) {
    fail<Mismatch>("{} (all ranks must freeze or unfreeze the same parameters before the same step)",
                   error.what());
  }
  // A frozen parameter is never pulled, so it may have been given new values here.
  if (servers_ != nullptr) snapshots_->change({}, [&] { servers_->spread_weights(); });
  plan_buckets();
}

/// Leaves this rank's dense gradient where the updater wants it.
Status Replica::compute(GradientPass& pass, const Batch& batch, const SamplePosition& position) {
  finding_.clear();
  if (reproducible_) return reproducible_->run(loss_, batch, position.step);
  or_abort(world_, [&] { buffers_->begin(); });
  failures_.guard("the loss", [&] { pass.run(loss_, batch.to(device()), options_.micro_batch, position); });
  or_abort(world_, [&] { pass.send_rest(); });
  failures_.guard("the loss", [&] {
    pass.read_results();
    find_non_finite(pass);
  });
  if (failures_.failed()) forget_objections();

  const TracePhase phase("waiting for buckets");
  Status own{.tally = pass.tally(), .used = pass.used(), .non_finite = !finding_.empty()};
  if (!window_ && !own.non_finite)
    failures_.guard("sending the rows' gradients", [&] { own.pushed_bytes += tables_->stage(); });
  // A server may refuse one rank's request. If the job has failed instead, the next collective says so.
  failures_.attempt("sending the gradients", [&] { own.pushed_bytes += updater_->wait(); });
  return own;
}

StepOutcome Replica::finish_together(Status own, std::uint64_t step, double rate_share) {
  std::optional<TracePhase> phase(std::in_place, "waiting for all ranks");
  own.stop = wants_stop();
  own.failed = failures_.failed();
  own.newcomers = options_.elastic && world_.rank() == 0 && world_.newcomers() > 0;
  Status all = statuses_.combine(own);
  if (all.failed) failures_.settle();
  if (reproducible_) finding_ = reproducible_->add_up(all);

  StepOutcome outcome{.tally = all.tally, .skipped = all.non_finite, .stop = all.stop};
  if (all.non_finite) {
    is_skipping_ = true;
    buffers_->undo();
    const Statement first = first_statement(world_, finding_);
    if (const auto verdict = count_skip(step, first.text)) {
      if (first.rank == world_.rank()) throw Error(*verdict);
      throw PeerError(first.rank, *verdict);
    }
    log(LogLevel::warning, "step {} is skipped: {}", step, first.text);
    snapshots_->change(step, [] {});
  } else if (all.tally.samples > 0) {
    phase.emplace("optimizer");
    // Ranks that have seen all the statistics have the same running ones, and those are right.
    buffers_->keep(peers_ && peers_->is_behind() ? 0 : static_cast<double>(own.tally.samples));
    const auto update = [&] {
      // The plan may need other ranks, so it comes before anything changes.
      std::optional<Update> plan;
      if (all.tally.loss.weight > 0) plan = plan_update(all, step, rate_share, outcome.gradient_norm);
      reproducible_ ? buffers_->take_mean(reproducible_->buffer_sums()) : buffers_->average(world_);
      buffers_->adopt();
      if (plan) update_together(*plan);
    };
    try {
      or_abort(world_, [&] { snapshots_->change(step, update); });
    } catch (const Error&) {
      if (!commitment_ || !commitment_->is_open) throw;
      interruption_ = std::current_exception();
    }
  }
  if (own.stop) take_stop();  // only now, since a step that fails reports nothing
  note_whole_step(all, outcome.gradient_norm);
  return outcome;
}

void Replica::throw_if_cut_short() {
  if (interruption_) std::rethrow_exception(std::exchange(interruption_, nullptr));
}

Update Replica::plan_update(const Status& all, std::uint64_t step, double rate_share,
                            std::optional<double>& norm) {
  skipped_in_a_row_ = 0;
  warn_if_unused(all.used);
  const double weight = all.tally.loss.weight;
  Update update{.used = all.used, .gradient_scale = 1 / weight, .rate_share = rate_share, .weight = weight};
  if (measures_norm(step)) {
    const double dense_squares =
        reproducible_ ? reproducible_->squares() : updater_->gradient_squares(all.used);
    norm = update.gradient_scale * std::sqrt(dense_squares + tables_->gradient_squares(all.used));
    update.gradient_scale *= clipping_factor(*norm);
  }
  return update;
}

void Replica::update_together(const Update& update) {
  const bool updates_first = commitment_ && servers_ == nullptr;
  if (updates_first) updater_->update(update);  // no other rank could do it for this one
  if (commitment_) {
    commitment_ = {update, servers_ != nullptr ? servers_->round() : 0, tables_->marks(), true};
    world_.barrier();
  }
  Works rows = tables_->commit(update);
  if (!updates_first) updater_->update(update);
  rows.wait();
  if (commitment_) commitment_->is_open = false;
}

void Replica::find_non_finite(const GradientPass& pass) {
  const auto note = [&](std::string_view what, const std::string& name) {
    finding_ = fmt::format("the {} '{}' is not finite on {}", what, name, world_.describe(world_.rank()));
  };
  if (pass.non_finite()) {
    note("gradient of", *pass.non_finite());
  } else if (const std::optional<std::string> buffer = buffers_->read()) {
    note("buffer", *buffer);
  }
}

/// An error's message, if that was one too many.
std::optional<std::string> Replica::count_skip(std::uint64_t step, const std::string& finding) {
  if (++skipped_in_a_row_ < options_.max_skipped_steps) return std::nullopt;
  return fmt::format(
      "step {}: {}, which makes {} such steps in a row. Check the data, or lower the learning rate", step,
      finding, skipped_in_a_row_);
}

/// It may take a pass over the gradients and a round trip, so without clipping few steps do. All ranks agree
/// on which.
bool Replica::measures_norm(std::uint64_t step) const {
  return options_.clip_norm > 0 || step == 1 || step % (step <= 100 ? 10 : 50) == 0;
}

double Replica::clipping_factor(double norm) const {
  if (options_.clip_norm == 0) return 1;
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
  has_newcomers_ = all.newcomers;
  if (all.non_finite || all.tally.loss.weight > 0) is_skipping_ = all.non_finite;
  if (all.tally.samples > 0) whole_steps_.push_back({all.tally, all.non_finite, gradient_norm});
}

}  // namespace gradwire::train
