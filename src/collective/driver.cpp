#include "collective/driver.hpp"

#include <utility>

#include "base/fail.hpp"

namespace gradwire {

Driver::Driver(std::shared_ptr<Session> session, std::uint64_t context, Group group)
    : session_(std::move(session)),
      context_(context),
      group_(std::move(group)),
      links_(*session_, context, group_),
      engine_(Topology::of(group_, session_->roster()), links_),
      spinner_(*session_),
      pump_(*session_, *this) {
  session_->open(context_, *this, &group_);
}

Driver::~Driver() { close(); }

GpuBackend& Driver::serve(Gpu& gpu) {
  auto backend = std::make_unique<GpuBackend>(*session_, context_, group_, gpu, engine_);
  const std::scoped_lock engine_lock(pump_.mutex());
  const std::scoped_lock queue_lock(queue_mutex_);
  gpu_ = std::move(backend);
  pump_.hurry();
  return *gpu_;
}

std::string Driver::way_to(Device device) const {
  std::unique_lock lock(queue_mutex_);
  const GpuBackend* backend = gpu_.get();
  lock.unlock();
  return backend != nullptr && backend->device() == device ? backend->way() : session_->transport_names();
}

void Driver::start(Call& call) {
  const bool never_waits = group_.size() == 1 && !gpu_;
  enqueue(call, !never_waits);
  if (never_waits) pump_.work_until(call.ended);
}

void Driver::run(Call& call) {
  if (!take_engine(call)) {
    enqueue(call, false);
  } else if (run_unaided(call)) {
    tally_.note_finish();
    return engine_is_taken_.store(false, std::memory_order_release);
  } else {
    const std::scoped_lock engine_lock(pump_.mutex());
    const std::scoped_lock queue_lock(queue_mutex_);
    queue_.push(call);
    has_queue_ = true;
    newest_ = &call;
    engine_is_taken_ = false;
  }
  wait(call);
}

// Only the thread that makes calls fills the queue, so it stays empty meanwhile.
bool Driver::take_engine(const Call& call) {
  return !has_queue_ && !call.is_on_gpu() && !closed_ && !session_->has_failed() &&
         !engine_is_taken_.exchange(true, std::memory_order_acquire);
}

// Returns whether the call has succeeded. Sleeping and failing are left to the pump.
bool Driver::run_unaided(Call& call) noexcept {
  tally_.note_start(call.signature);
  try {
    engine_.begin(call);
    for (spinner_.restart(); !spinner_.should_sleep() && !closed_ && !session_->has_failed();) {
      const bool moved = engine_.progress();
      if (engine_.finished()) return true;
      moved ? spinner_.restart() : spinner_.pause();
    }
  } catch (const std::exception& error) {
    session_->abandon(Fault::Kind::other, error.what());
  }
  return false;
}

void Driver::wait(Call& call) {
  if (!call.ended) pump_.work_until(call.ended);
  if (call.outcome == Call::Outcome::closed)
    fail<Cancelled>("{}: the communicator is closed", call.signature.name());
  if (call.outcome == Call::Outcome::job_failed) session_->fault().raise(call.signature.name());
}

void Driver::enqueue(Call& call, bool in_background) {
  const std::scoped_lock lock(queue_mutex_);
  if (closed_) return call.end(Call::Outcome::closed);
  if (in_background) pump_.start_background();
  // If calls are queued, some thread already has the job of driving them.
  if (in_background && queue_.empty()) pump_.wake_background();
  queue_.push(call);
  has_queue_ = true;
}

void Driver::close() {
  std::call_once(close_once_, [&] {
    std::unique_lock queue_lock(queue_mutex_);
    closed_ = true;
    queue_lock.unlock();
    wake();
    pump_.stop();
    session_->close(context_);
  });
}

bool Driver::advance(WaitSet* reasons_if_idle) {
  if (closed_) return end_all(Call::Outcome::closed);
  if (session_->has_failed()) return end_all(Call::Outcome::job_failed);
  if (advance_calls()) return true;
  if (reasons_if_idle != nullptr && newest_ != nullptr)
    runs_on_gpu() ? gpu_->watch(*reasons_if_idle) : engine_.watch(*reasons_if_idle);
  return false;
}

bool Driver::is_busy() const { return has_queue_; }

bool Driver::advance_calls() {
  const bool began = begin_next();
  if (newest_ == nullptr) return false;
  const bool moved = runs_on_gpu() ? gpu_->progress() : engine_.progress();
  if (!(runs_on_gpu() ? gpu_->finish_oldest() : engine_.finished())) return began || moved;
  const std::scoped_lock lock(queue_mutex_);
  tally_.note_finish();
  Call& oldest = queue_.pop();
  if (&oldest == newest_) newest_ = nullptr;
  // Of calls that overlap, the other ranks hear of the oldest: it is the one that holds up the rest.
  if (newest_ != nullptr) tally_.note_start(queue_.front().signature);
  has_queue_ = !queue_.empty();
  oldest.end(Call::Outcome::succeeded);
  return true;
}

// Only calls on the GPU overlap, and only one another.
bool Driver::begin_next() {
  if (newest_ != nullptr && !(runs_on_gpu() && gpu_->has_room())) return false;
  std::unique_lock lock(queue_mutex_);
  if (queue_.empty()) return false;
  Call* call = newest_ == nullptr ? &queue_.front() : newest_->next;
  if (call == nullptr || (newest_ != nullptr && !call->is_on_gpu())) return false;
  if (newest_ == nullptr) tally_.note_start(call->signature);
  lock.unlock();
  newest_ = call;
  runs_on_gpu() ? gpu_->begin(*call) : engine_.begin(*call);
  return true;
}

bool Driver::end_all(Call::Outcome outcome) {
  // A caller that has the engine hears the same news, and comes here by way of the queue.
  if (!is_cancelled_ && engine_is_taken_.exchange(true)) return false;
  is_cancelled_ = true;
  engine_.cancel();
  if (gpu_) gpu_->cancel();
  newest_ = nullptr;
  const std::scoped_lock lock(queue_mutex_);
  const bool any = !queue_.empty();
  while (!queue_.empty()) queue_.pop().end(outcome);
  has_queue_ = false;
  return any;
}

TrafficStats Driver::stats() const {
  const Engine::Counters& counters = engine_.counters();
  const std::scoped_lock lock(queue_mutex_);
  const TrafficStats nccl = gpu_ ? gpu_->nccl_traffic() : TrafficStats{};
  return {counters.sent_bytes + nccl.sent_bytes, counters.received_bytes + nccl.received_bytes,
          counters.staged_bytes};
}

Activity Driver::activity() const {
  const std::scoped_lock lock(queue_mutex_);
  const auto [started, finished, last_started] = tally_.read();
  return {started, finished, engine_.counters().operations + finished, last_started.text(),
          gpu_ ? gpu_->awaited() : Activity::Awaited::peers};
}

void Driver::wake() {
  if (closed_ || session_->has_failed()) {
    const std::scoped_lock lock(queue_mutex_);
    if (gpu_) gpu_->interrupt();
  }
  pump_.wake();
}

}  // namespace gradwire
