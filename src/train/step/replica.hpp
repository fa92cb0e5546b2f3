#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <gradwire/trainer.hpp>

#include "accord/failure_relay.hpp"
#include "data/source.hpp"
#include "tensor/context.hpp"
#include "train/elastic/commitment.hpp"
#include "train/inference/snapshots.hpp"
#include "train/step/arenas.hpp"
#include "train/step/batch_exchange.hpp"
#include "train/step/buckets.hpp"
#include "train/step/gradient_pass.hpp"
#include "train/step/model_buffers.hpp"
#include "train/step/reproducible_pass.hpp"
#include "train/step/status.hpp"
#include "train/strategies/server_updater.hpp"
#include "train/strategies/status_window.hpp"
#include "train/strategies/tables.hpp"
#include "train/strategies/updater.hpp"
#include "train/trainable.hpp"

namespace gradwire::train {

/// What came of a step.
struct StepOutcome {
  Tally tally;
  bool skipped = false;
  std::optional<double> gradient_norm;
  bool stop = false;
};

/// This rank's copy of the model, kept equal to the other ranks', or with staleness close to them. It knows
/// nothing of epochs or files. All ranks make the same calls.
class Replica {
 public:
  /// Does nothing yet. The options name a device.
  Replica(Communicator& world, FailureRelay& failures, Trainable model, LossFunction loss,
          const Optimizer& optimizer, const TrainerOptions& options);
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;
  ~Replica();

  /// Comes first, once the model and options have passed `check_setup`.
  void set_up();

  /// Gives every rank the weights and buffers of rank 0, which has had so many steps.
  void spread_model(std::int64_t steps);

  /// Changes the weights and buffers on all ranks or on none. With staleness it is this rank's update, and
  /// the outcome is this rank's too if it has samples. `rate_share` is the schedule's.
  StepOutcome step(const Batch& batch, const SamplePosition& position, double rate_share);

  /// In an elastic job, a step whose update the servers may have begun to apply returns even if it fails.
  /// The caller counts it, and then calls this before anybody looks at the weights.
  void throw_if_cut_short();

  /// All ranks' outcomes of the steps that had samples and did not throw, each once and in order. With
  /// staleness they come late, but no later than `synchronize`.
  std::vector<StepOutcome> take_whole_steps() { return std::exchange(whole_steps_, {}); }

  /// With staleness, gives all ranks the same weights and throws any rank's failure.
  void synchronize();

  /// In inference/evaluation.cpp.
  Evaluation evaluate(Source data, std::int64_t batch);

  /// A step passes it on to the other ranks.
  void request_stop() noexcept { stop_ = true; }
  /// Whether there is a request that no step has reported.
  [[nodiscard]] bool wants_stop() const { return stop_; }
  bool take_stop() { return stop_.exchange(false); }

  // In elastic/replica_eras.cpp. A regrouping is `leave`, new members in `world`, `regroup` and `follow`.
  // After a failure it starts again with `leave`.

  /// Drops all that belongs to the old ranks. Weights and buffers stay, and so does state that is whole here.
  void leave();
  void regroup();

  /// Which ranks take the source's weights, buffers and state.
  enum class Transfer : std::uint8_t { none, to_others, to_this_rank };

  /// Makes all replicas that of `source`, which has had so many steps. If it throws, nothing has changed.
  void follow(int source, std::int64_t steps, Transfer transfer);

  /// After `follow`, brings all servers to that step, and the weights too.
  void complete_update(std::int64_t steps);

  /// For each parameter and table, whether it learns.
  [[nodiscard]] std::vector<bool> trainable_set() const;
  void set_trainable(const std::vector<bool>& learns);

  /// The thread, if any, that will mend the model after a failure.
  void set_mender(std::thread::id thread) { mender_ = thread; }

  /// Whether, at the last step, workers were waiting to join an elastic job.
  [[nodiscard]] bool has_newcomers() const { return has_newcomers_; }

  [[nodiscard]] const Trainable& model() const { return model_; }
  [[nodiscard]] std::span<const NamedTensor> weights() const { return arenas_->parameters(); }
  [[nodiscard]] std::span<const NamedTensor> buffers() const { return buffers_->named(); }
  [[nodiscard]] const Snapshots& snapshots() const { return *snapshots_; }
  [[nodiscard]] bool is_skipping() const { return is_skipping_; }
  [[nodiscard]] int threads() const { return threads_; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] Updater& updater() { return *updater_; }
  [[nodiscard]] Tables& tables() { return *tables_; }
  [[nodiscard]] TrafficStats traffic() const;
  /// Of all ranks.
  [[nodiscard]] std::uint64_t pushed_bytes() const { return pushed_bytes_; }

 private:
  // In replica_setup.cpp.
  void build();
  void take_model_back();
  void follow_frozen_set();
  void plan_buckets();

  // A step, in this order.
  Status compute(GradientPass& pass, const Batch& batch, const SamplePosition& position);
  void find_non_finite(const GradientPass& pass);
  StepOutcome finish_together(Status own, std::uint64_t step, double rate_share);
  void skip_together(std::uint64_t step);
  std::optional<double> update_together(const Status& all, std::uint64_t step, double rate_share);
  double norm_of_sum(const std::vector<bool>& used);
  void apply(const Update& update);

  [[nodiscard]] Context settings(bool recording) const;
  [[nodiscard]] std::optional<std::string> count_skip(std::uint64_t step, const std::string& finding);
  [[nodiscard]] bool measures_norm(std::uint64_t step) const;
  [[nodiscard]] double clipping_factor(std::optional<double> norm) const;
  void warn_if_unused(const std::vector<bool>& used);
  void note_whole_step(const Status& all, std::optional<double> gradient_norm);

  // In elastic/replica_eras.cpp.
  void connect_lasting();
  void tear_down();

  // In strategies/stale_steps.cpp.
  StepOutcome finish_apart(const GradientPass& pass, Status own, std::uint64_t step, double rate_share);
  std::optional<double> update_apart(const GradientPass& pass, Status& own, std::uint64_t step,
                                     double rate_share);
  void catch_up(std::optional<std::int64_t> step, const Status* latest = nullptr);
  void meet(std::optional<std::int64_t> step = {}, const Status* latest = nullptr);

  Communicator& world_;
  FailureRelay& failures_;
  Trainable model_;
  LossFunction loss_;
  Optimizer optimizer_;
  const TrainerOptions& options_;
  Device device_;
  int threads_ = 1;
  StatusExchange statuses_;
  /// These four are there only if they are needed.
  std::optional<Communicator> host_;
  std::shared_ptr<ps::Client> client_;
  std::optional<StatusWindow> window_;
  std::optional<BatchExchange> peers_;
  std::optional<Arenas> arenas_;
  std::optional<ModelBuffers> buffers_;
  std::optional<Tables> tables_;
  std::optional<Snapshots> snapshots_;
  /// In a reproducible run, it computes and sums the gradients, and the updater is sent none.
  std::optional<ReproduciblePass> reproducible_;
  std::unique_ptr<Updater> updater_;
  /// The updater, with `Strategy::ps`.
  ServerUpdater* servers_ = nullptr;
  /// For each parameter and table.
  std::vector<bool> trainable_;
  std::optional<BucketQueue> buckets_;
  std::vector<StepOutcome> whole_steps_;
  /// What is not finite on this rank in this step, if anything.
  std::string finding_;
  std::uint64_t pushed_bytes_ = 0;
  /// With staleness, this rank's own.
  std::int64_t skipped_in_a_row_ = 0;
  bool is_skipping_ = false;
  /// With staleness, a step has been taken since the ranks met.
  bool is_apart_ = false;
  bool warned_of_no_gradient_ = false;
  std::atomic<bool> stop_ = false;

  bool is_set_up_ = false;
  bool has_newcomers_ = false;
  std::atomic<std::thread::id> mender_;
  /// The optimizer's, between `leave` and `regroup`.
  std::vector<Tensor> kept_state_;
  TrafficStats earlier_traffic_;
  /// Names the tables on the servers through all eras. Zero if there are none.
  std::int64_t lasting_id_ = 0;
  /// There is one if the job has such tables, and recovers without a checkpoint.
  std::optional<Commitment> commitment_;
  std::exception_ptr interruption_;
};

}  // namespace gradwire::train
