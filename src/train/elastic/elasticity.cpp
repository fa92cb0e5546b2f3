#include "train/elastic/elasticity.hpp"

#include "base/fail.hpp"
#include "base/log.hpp"
#include "cluster/session.hpp"
#include "collective/backstage.hpp"
#include "train/setup/options.hpp"

namespace gradwire::train {
namespace {

// An error that only this rank sees does not make newcomers leave, and is then its own.
constexpr int max_errors_on_trial = 8;

class RecoveryExpected {
 public:
  explicit RecoveryExpected(Replica& replica) : replica_(replica) {
    replica_.set_mender(std::this_thread::get_id());
  }
  ~RecoveryExpected() { replica_.set_mender({}); }
  RecoveryExpected(const RecoveryExpected&) = delete;
  RecoveryExpected& operator=(const RecoveryExpected&) = delete;

 private:
  Replica& replica_;
};

}  // namespace

Elasticity::Elasticity(Communicator& job, Run& run) : job_(job), run_(run), is_newcomer_(job.is_newcomer()) {
  if (!run.options().elastic) return;
  is_steered_ = Backstage::config(job).is_steered;
  if (is_steered_->exchange(true))
    fail("Trainer: this job has an elastic Trainer already, which must end before the next one is made");
  if (is_newcomer_) calls_ = regroup(Remedy::grow).most_calls;
}

Elasticity::~Elasticity() {
  if (is_steered_) *is_steered_ = false;
}

void Elasticity::repeat_until_done(Needs needs, const std::function<void()>& call) {
  const auto place = [&] { return std::pair{run_.progress().steps, run_.progress().epochs}; };
  const auto start = place();
  // The program may have changed the model since the last checkpoint. A newcomer has come from one.
  bool needs_checkpoint = rolls_back(run_.options()) && needs == Needs::this_step_or_later && !is_newcomer_;
  const auto call_to_the_end = [&] {
    if (needs_checkpoint) {
      run_.save();
      run_.recorder().finish_writing();
      needs_checkpoint = false;
    }
    call();
    run_.write_trace();  // this may be the program's last call
    if (run_.options().elastic) run_.world().barrier();
  };
  while (true) {
    const Outcome outcome = attempt(call_to_the_end);
    if (outcome == Outcome::done) return;
    if (!rolls_back(run_.options())) {
      if (outcome == Outcome::done_elsewhere) return;
    } else if (outcome != Outcome::interrupted || needs == Needs::this_step || needs_checkpoint ||
               place() < start) {
      ++calls_;  // so that a rank that has yet to get here does not take the next call for this one
      throw_regrouped();
    }
  }
}

StepResult Elasticity::step(const std::function<StepResult()>& call) {
  const std::int64_t before = run_.progress().steps;
  StepResult result;
  const Outcome outcome = attempt([&] { result = call(); });
  if (outcome == Outcome::done) return result;
  if (rolls_back(run_.options())) throw_regrouped();
  if (outcome != Outcome::done_elsewhere) {
    if (run_.progress().steps == before) throw_regrouped();
    ++calls_;  // it was applied, and no rank has returned from it
  }
  return run_.last_step();
}

Elasticity::Outcome Elasticity::attempt(const std::function<void()>& call) {
  if (breakdown_) std::rethrow_exception(breakdown_);
  const TimelineScope scope(run_.tracer().timeline());
  if (!run_.options().elastic || is_in_call_) {
    call();
    return Outcome::done;
  }
  run_.confirm();
  const RecoveryExpected expected(run_.replica());
  const Remedy remedy = remedy_after(call);
  if (remedy == Remedy::none) {
    ++calls_;
    return Outcome::done;
  }
  const Reunion reunion = regroup(remedy);
  if (std::exchange(calls_, reunion.most_calls) < reunion.most_calls) return Outcome::done_elsewhere;
  return reunion.were_in_one_call ? Outcome::interrupted : Outcome::interrupted_ahead;
}

Elasticity::Remedy Elasticity::remedy_after(const std::function<void()>& work) {
  std::exception_ptr failure;
  is_in_call_ = true;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  is_in_call_ = false;
  if (on_trial_at_ && run_.steps_taken() > *on_trial_at_) {
    on_trial_at_.reset();
    errors_on_trial_ = 0;
    is_newcomer_ = false;
  }
  if (!failure) return Remedy::none;
  try {
    std::rethrow_exception(failure);
  } catch (const NewcomersWait&) {
    return Remedy::grow;
  } catch (const PeerLost& loss) {
    cause_ = loss.what();
    return Remedy::shrink;
  } catch (const Cancelled&) {
    throw;
  } catch (const Timeout&) {
    throw;
  } catch (const Error& error) {
    if (!on_trial_at_ || ++errors_on_trial_ > max_errors_on_trial) throw;
    if (is_newcomer_) {
      quit(failure);
      throw;
    }
    cause_ = fmt::format("new workers were turned away: {}", error.what());
    return Remedy::shrink;
  }
}

Reunion Elasticity::regroup(Remedy remedy) {
  const TraceSpan span(Track::steps, "regrouping");
  Reunion reunion;
  try {
    while (remedy != Remedy::none) {
      if (remedy == Remedy::grow) on_trial_at_ = run_.steps_taken();
      run_.leave();
      job_ = remedy == Remedy::grow ? job_.grow() : job_.shrink();
      remedy = remedy_after([&] {
        look_for_newcomers();
        reunion = run_.reunite(job_, calls_);
      });
    }
  } catch (...) {
    quit(std::current_exception());
    throw;
  }
  const std::string cause = std::exchange(cause_, {});
  if (job_.rank() == 0) {
    log(cause.empty() ? LogLevel::info : LogLevel::warning, "{}{}going on after step {} with {} {}", cause,
        cause.empty() ? "" : "; ", run_.progress().steps, job_.size(),
        job_.size() == 1 ? "worker" : "workers");
  }
  return reunion;
}

/// One that was turned away may have seen a loss instead of the reason, and so still be there.
void Elasticity::look_for_newcomers() {
  int newcomers = is_newcomer_ ? 1 : 0;
  job_.allreduce(std::span{&newcomers, 1});
  on_trial_at_ = newcomers > 0 ? std::optional(run_.steps_taken()) : std::nullopt;
  if (newcomers == 0) errors_on_trial_ = 0;
}

/// The others would wait for this rank as long as any duplicate of `job_` is open.
void Elasticity::quit(std::exception_ptr cause) {
  breakdown_ = std::move(cause);
  Backstage::session(job_)->hand_over_chamber();
  job_.close();
}

void Elasticity::throw_regrouped() const {
  fail<Regrouped>("the job's workers have changed: go on after step {}, as rank {} of {}",
                  run_.progress().steps, job_.rank(), job_.size());
}

}  // namespace gradwire::train
