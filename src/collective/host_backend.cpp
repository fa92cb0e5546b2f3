#include "collective/host_backend.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/thread.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;

constexpr Duration second_waiter_nap = 200us;

}  // namespace

HostBackend::HostBackend(std::shared_ptr<Session> session, std::uint64_t context)
    : session_(std::move(session)),
      context_(context),
      busy_spin_(session_->roster().is_crowded(session_->config().identity.rank) ? Duration{} : busy_spin),
      engine_(session_->config().identity.rank, session_->roster().size(),
              session_->roster().all_share_memory(), *this) {
  session_->open(context_, *this);
}

HostBackend::~HostBackend() { close(); }

void HostBackend::start(Call& call) {
  const bool alone = session_->roster().size() == 1;
  enqueue(call, !alone);
  if (alone) drive_until_ended(call);
}

void HostBackend::run(Call& call) {
  enqueue(call, false);
  wait(call);
}

void HostBackend::wait(Call& call) {
  if (!call.ended()) drive_until_ended(call);
  const Call::Outcome outcome = call.outcome.load(std::memory_order_acquire);
  if (outcome == Call::Outcome::closed)
    fail<Cancelled>("{}: the communicator is closed", call.signature.name());
  if (outcome == Call::Outcome::job_failed) session_->fault().raise(call.signature.name());
}

void HostBackend::enqueue(Call& call, bool in_background) {
  const std::scoped_lock lock(queue_mutex_);
  if (closed_) return call.outcome.store(Call::Outcome::closed);
  if (in_background && !background_.joinable()) {
    background_ = start_thread("gradwire-async", [this] { drive_in_background(); });
  }
  // If calls are queued, some thread already has the job of driving them.
  if (in_background && queue_.empty()) background_doorbell_.ring();
  queue_.push(call);
}

void HostBackend::close() {
  std::call_once(close_once_, [&] {
    std::unique_lock queue_lock(queue_mutex_);
    closed_ = true;
    queue_lock.unlock();
    advance(Role::waiter, nullptr);
    wake();
    if (background_.joinable()) background_.join();
    session_->close(context_);
  });
}

void HostBackend::drive_until_ended(const Call& call) noexcept {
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

void HostBackend::drive_in_background() noexcept {
  // A wire must be kept busy. Through shared memory, all the work is the processor's, and to do it sooner by
  // pushing the program off its core gains nothing.
  if (session_->roster().all_share_memory()) stop_preempting_others();
  // An adapter finishes a slice in less time than it takes to sleep and wake.
  const bool polls = std::ranges::any_of(session_->carriers(), [](const Carrier& carrier) {
    return carrier.transport->capabilities().bypasses_kernel;
  });
  const Duration spin = polls ? busy_spin_ : Duration{};
  WaitSet reasons;
  for (Instant last_move{}; !closed_;) {
    const bool sleepy = has_waiter_ || Clock::now() - last_move >= spin;
    if (!has_waiter_ && advance(Role::background, sleepy ? &reasons : nullptr)) {
      last_move = Clock::now();
    } else if (sleepy) {
      sleep(background_doorbell_, reasons);
    }
  }
}

void HostBackend::check_for_interrupt() noexcept {
  try {
    const auto& interrupted = session_->config().interrupted;
    if (interrupted && interrupted()) session_->abandon(Fault::Kind::cancelled, "interrupted");
  } catch (const std::exception& error) {
    session_->abandon(Fault::Kind::cancelled, fmt::format("interrupted: {}", error.what()));
  } catch (...) {
    session_->abandon(Fault::Kind::cancelled, "interrupted");
  }
}

void HostBackend::sleep(const Doorbell& doorbell, WaitSet& reasons) noexcept {
  try {
    doorbell.sleep(reasons);
  } catch (const std::exception& error) {
    session_->abandon(Fault::Kind::other, error.what());
  }
}

// Returns whether anything happened. No error may escape while a call is queued: it would outlive its owner.
bool HostBackend::advance(Role role, WaitSet* reasons_if_idle) noexcept {
  const std::scoped_lock lock(engine_mutex_);
  if (role == Role::background && has_waiter_)
    return false;  // it would take the news that the waiter sleeps on
  if (closed_) return end_all(Call::Outcome::closed);
  if (session_->has_failed()) return end_all(Call::Outcome::job_failed);
  try {
    if (advance_engine()) return true;
    if (reasons_if_idle != nullptr) engine_.watch(*reasons_if_idle);
    return false;
  } catch (const std::exception& error) {
    session_->abandon(Fault::Kind::other, error.what());
    return true;
  }
}

bool HostBackend::advance_engine() {
  if (!engine_has_call_) {
    std::unique_lock lock(queue_mutex_);
    if (queue_.empty()) return false;
    const Call& call = queue_.front();
    last_started_ = call.signature;
    ++started_;
    lock.unlock();
    engine_has_call_ = true;
    engine_.begin(call);
  }
  const bool moved = engine_.progress();
  if (!engine_.finished()) return moved;
  engine_has_call_ = false;
  const std::scoped_lock lock(queue_mutex_);
  ++finished_;
  queue_.pop().outcome.store(Call::Outcome::succeeded, std::memory_order_release);
  return true;
}

bool HostBackend::end_all(Call::Outcome outcome) {
  engine_.cancel();
  const std::scoped_lock lock(queue_mutex_);
  const bool any = !queue_.empty();
  while (!queue_.empty()) queue_.pop().outcome.store(outcome, std::memory_order_release);
  return any;
}

TrafficStats HostBackend::stats() const {
  const Engine::Counters& counters = engine_.counters();
  return {counters.sent_bytes, counters.received_bytes, counters.staged_bytes};
}

Activity HostBackend::activity() const {
  const std::scoped_lock lock(queue_mutex_);
  return {started_, finished_, engine_.counters().operations, last_started_.text()};
}

void HostBackend::wake() {
  waiter_doorbell_.ring();
  background_doorbell_.ring();
}

std::optional<Connection> HostBackend::take_connection(int peer) {
  return session_->take_connection(context_, peer);
}

void HostBackend::report_broken_link(int peer, const std::string& reason) {
  session_->report_broken_link(peer, reason);
}

void HostBackend::report_mismatch(int peer, const Signature& own, const Signature& theirs) {
  session_->raise(different_calls(session_->config().identity.rank, own.text(), peer, theirs.text()));
}

}  // namespace gradwire
