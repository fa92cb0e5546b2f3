#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "train/run.hpp"

namespace gradwire::train {

/// Carries a Trainer's calls through changes of the job's members. Without `elastic` it only makes them.
///
/// The collective that ends a call may fail on some ranks only. Those have the call's result by then, and
/// return it when they learn that the others have. So all ranks go on from the same place in the program.
class Elasticity {
 public:
  /// A newcomer joins the job here. Each new era's communicator is assigned to `job`.
  Elasticity(Communicator& job, Run& run);
  ~Elasticity();
  Elasticity(const Elasticity&) = delete;
  Elasticity& operator=(const Elasticity&) = delete;

  /// How a call depends on where the run stands, which matters if that goes back to a checkpoint.
  enum class Needs : std::uint8_t { this_step, this_step_or_later };

  /// Makes the call afresh after each regrouping, or throws Regrouped if the run is not where it needs to be.
  template <class Call>
  auto repeat(Needs needs, const Call& call) {
    std::optional<decltype(call())> result;
    repeat_until_done(needs, [&] { result = call(); });
    return std::move(result).value();
  }

  /// For a step on a share that the caller has cut for the old ranks. Throws Regrouped unless it was applied.
  StepResult step(const std::function<StepResult()>& call);

  /// Whether an elastic Trainer's call is under way, as it is in a callback.
  [[nodiscard]] bool is_in_call() const { return is_in_call_; }

 private:
  enum class Outcome : std::uint8_t {
    done,
    /// Other ranks have returned from it.
    done_elsewhere,
    /// On all ranks.
    interrupted,
    /// While other ranks were still in the call before.
    interrupted_ahead,
  };
  enum class Remedy : std::uint8_t { none, shrink, grow };

  void repeat_until_done(Needs needs, const std::function<void()>& call);
  Outcome attempt(const std::function<void()>& call);
  Remedy remedy_after(const std::function<void()>& work);
  Reunion regroup(Remedy remedy);
  void look_for_newcomers();
  void quit(std::exception_ptr cause);
  [[noreturn]] void throw_regrouped() const;

  Communicator& job_;
  Run& run_;
  /// The job's, if this object has set it.
  std::shared_ptr<std::atomic<bool>> is_steered_;
  std::int64_t calls_ = 0;
  /// A callback's calls leave the remedy to `fit`.
  bool is_in_call_ = false;
  /// `Run::steps_taken` when newcomers came. Until it rises or they leave, an error ends them and not the
  /// job.
  std::optional<std::int64_t> on_trial_at_;
  /// Errors since the job last had no newcomers on trial.
  int errors_on_trial_ = 0;
  bool is_newcomer_;
  /// Why the job is regrouping, unless only to grow.
  std::string cause_;
  /// Set once this process is out of the job.
  std::exception_ptr breakdown_;
};

}  // namespace gradwire::train
