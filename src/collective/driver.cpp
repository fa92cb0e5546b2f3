#include "collective/driver.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/thread.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;

constexpr Duration second_waiter_nap = 200us;

}  // namespace

Driver::Driver(std::shared_ptr<Session> session, std::uint64_t context)
    : session_(std::move(session)),
      context_(context),
      busy_spin_(session_->roster().is_crowded(session_->config().identity.rank) ? Duration{} : busy_spin),
      links_(*session_, context),
      engine_(session_->config().identity.rank, session_->roster().size(),
              session_->roster().all_share_memory(), links_) {
  session_->open(context_, *this);
}

Driver::~Driver() { close(); }

GpuBackend& Driver::serve(Gpu& gpu) {
  auto backend = std::make_unique<GpuBackend>(*session_, context_, gpu, engine_);
  const std::scoped_lock engine_lock(engine_mutex_);
  const std::scoped_lock queue_lock(queue_mutex_);
  gpu_ = std::move(backend);
  serves_gpu_ = true;
  return *gpu_;
}

std::string Driver::way_to(Device device) const {
  std::unique_lock lock(queue_mutex_);
  const GpuBackend* backend = gpu_.get();
  lock.unlock();
  return backend != nullptr && backend->device() == device ? backend->way() : session_->transport_names();
}

void Driver::start(Call& call) {
  const bool never_waits = session_->roster().size() == 1 && !gpu_;
  enqueue(call, !never_waits);
  if (never_waits) drive_until_ended(call);
}

void Driver::run(Call& call) {
  enqueue(call, false);
  wait(call);
}

void Driver::wait(Call& call) {
  if (!call.ended()) drive_until_ended(call);
  const Call::Outcome outcome = call.outcome.load(std::memory_order_acquire);
  if (outcome == Call::Outcome::closed)
    fail<Cancelled>("{}: the communicator is closed", call.signature.name());
  if (outcome == Call::Outcome::job_failed) session_->fault().raise(call.signature.name());
}

void Driver::enqueue(Call& call, bool in_background) {
  const std::scoped_lock lock(queue_mutex_);
  if (closed_) return call.outcome.store(Call::Outcome::closed);
  if (in_background && !background_.joinable()) {
    background_ = start_thread("gradwire-async", [this] { drive_in_background(); });
  }
  // If calls are queued, some thread already has the job of driving them.
  if (in_background && queue_.empty()) background_doorbell_.ring();
  queue_.push(call);
}

void Driver::close() {
  std::call_once(close_once_, [&] {
    std::unique_lock queue_lock(queue_mutex_);
    closed_ = true;
    queue_lock.unlock();
    wake();
    advance(Role::waiter, nullptr);
    if (background_.joinable()) background_.join();
    session_->close(context_);
  });
}

void Driver::drive_until_ended(const Call& call) noexcept {
  while (has_waiter_.exchange(true)) {
    std::this_thread::sleep_for(second_waiter_nap);
    if (call.ended()) return;
  }
  Instant idle_since{};
  for (bool sleepy = false; !call.ended();) {
    const bool moved = advance(Role::waiter, sleepy ? &waiter_reasons_ : nullptr);
    if (call.ended()) break;
    const Instant now = Clock::now();
    if (idle_since == Instant{}) idle_since = now;
    if (moved) {
      idle_since = now;
    } else if (sleepy) {
      waiter_reasons_.wake_at(next_interrupt_check_);
      sleep(waiter_doorbell_, waiter_reasons_);
    } else if (now - idle_since < busy_spin_) {
      relax_processor();
    } else {
      std::this_thread::yield();
    }
    sleepy = now - idle_since >= polite_spin;
    if (now < next_interrupt_check_) continue;
    next_interrupt_check_ = now + interrupt_interval;
    check_for_interrupt();
  }
  has_waiter_.store(false);
  const std::scoped_lock lock(queue_mutex_);
  if (!queue_.empty()) background_doorbell_.ring();
}

void Driver::drive_in_background() noexcept {
  // A wire must be kept busy. Through shared memory, all the work is the processor's, and to do it sooner by
  // pushing the program off its core gains nothing.
  // A GPU must be kept busy too, and NCCL's threads inherit this one's manners.
  bool defers = session_->roster().all_share_memory() && !serves_gpu_;
  if (defers) stop_preempting_others();
  // An adapter finishes a slice in less time than it takes to sleep and wake.
  const bool polls = std::ranges::any_of(session_->carriers(), [](const Carrier& carrier) {
    return carrier.transport->capabilities().bypasses_kernel;
  });
  const Duration spin = polls ? busy_spin_ : Duration{};
  WaitSet reasons;
  for (Instant last_move{}; !closed_;) {
    if (serves_gpu_ && std::exchange(defers, false)) resume_preempting_others();
    const bool sleepy = has_waiter_ || Clock::now() - last_move >= spin;
    if (!has_waiter_ && advance(Role::background, sleepy ? &reasons : nullptr)) {
      last_move = Clock::now();
    } else if (sleepy) {
      sleep(background_doorbell_, reasons);
    }
  }
}

void Driver::check_for_interrupt() noexcept {
  try {
    const auto& interrupted = session_->config().interrupted;
    if (interrupted && interrupted()) session_->abandon(Fault::Kind::cancelled, "interrupted");
  } catch (const std::exception& error) {
    session_->abandon(Fault::Kind::cancelled, fmt::format("interrupted: {}", error.what()));
  } catch (...) {
    session_->abandon(Fault::Kind::cancelled, "interrupted");
  }
}

void Driver::sleep(const Doorbell& doorbell, WaitSet& reasons) noexcept {
  try {
    doorbell.sleep(reasons);
  } catch (const std::exception& error) {
    session_->abandon(Fault::Kind::other, error.what());
  }
}

// Returns whether anything happened. No error may escape while a call is queued: it would outlive its owner.
bool Driver::advance(Role role, WaitSet* reasons_if_idle) noexcept {
  const std::scoped_lock lock(engine_mutex_);
  if (role == Role::background && has_waiter_)
    return false;  // it would take the news that the waiter sleeps on
  if (closed_) return end_all(Call::Outcome::closed);
  if (session_->has_failed()) return end_all(Call::Outcome::job_failed);
  try {
    if (advance_calls()) return true;
    if (reasons_if_idle != nullptr)
      runs_on_gpu() ? gpu_->watch(*reasons_if_idle) : engine_.watch(*reasons_if_idle);
    return false;
  } catch (const std::exception& error) {
    session_->abandon(Fault::Kind::other, error.what());
    return true;
  }
}

bool Driver::advance_calls() {
  const bool began = begin_next();
  if (newest_ == nullptr) return false;
  const bool moved = runs_on_gpu() ? gpu_->progress() : engine_.progress();
  if (!(runs_on_gpu() ? gpu_->finish_oldest() : engine_.finished())) return began || moved;
  const std::scoped_lock lock(queue_mutex_);
  ++finished_;
  Call& oldest = queue_.pop();
  if (&oldest == newest_) newest_ = nullptr;
  if (newest_ != nullptr) announce(queue_.front());
  oldest.outcome.store(Call::Outcome::succeeded, std::memory_order_release);
  return true;
}

// Only calls on the GPU overlap, and only one another.
bool Driver::begin_next() {
  if (newest_ != nullptr && !(runs_on_gpu() && gpu_->has_room())) return false;
  std::unique_lock lock(queue_mutex_);
  if (queue_.empty()) return false;
  Call* call = newest_ == nullptr ? &queue_.front() : newest_->next;
  if (call == nullptr || (newest_ != nullptr && !call->is_on_gpu())) return false;
  if (newest_ == nullptr) announce(*call);
  lock.unlock();
  newest_ = call;
  runs_on_gpu() ? gpu_->begin(*call) : engine_.begin(*call);
  return true;
}

// Of calls that overlap, the other ranks hear of the oldest: it is the one that holds up the rest.
void Driver::announce(const Call& call) {
  last_started_ = call.signature;
  ++started_;
}

bool Driver::end_all(Call::Outcome outcome) {
  engine_.cancel();
  if (gpu_) gpu_->cancel();
  newest_ = nullptr;
  const std::scoped_lock lock(queue_mutex_);
  const bool any = !queue_.empty();
  while (!queue_.empty()) queue_.pop().outcome.store(outcome, std::memory_order_release);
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
  return {started_, finished_, engine_.counters().operations + finished_, last_started_.text(),
          gpu_ ? gpu_->awaited() : Activity::Awaited::peers};
}

void Driver::wake() {
  if (closed_ || session_->has_failed()) {
    const std::scoped_lock lock(queue_mutex_);
    if (gpu_) gpu_->interrupt();
  }
  waiter_doorbell_.ring();
  background_doorbell_.ring();
}

}  // namespace gradwire
