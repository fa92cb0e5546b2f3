#include "collective/nccl/queue.hpp"

#include <future>

#include "base/log.hpp"
#include "base/thread.hpp"
#include "collective/nccl/environment.hpp"

namespace gradwire::nccl {
namespace {

using namespace std::chrono_literals;

// Longer than the session takes to find a rank that has exited.
constexpr Duration grace_after_failure = 1500ms;
constexpr Duration patience_with_abort = 5s;

}  // namespace

Queue::Queue(const Library& library, Session& session, std::uint64_t context, Gpu& gpu,
             std::shared_ptr<const Stream> stream)
    : library_(library),
      session_(session),
      gpu_(gpu),
      stream_(std::move(stream)),
      side_links_(session, Session::side_of(context)),
      side_(session.config().identity.rank, session.roster().size(), session.roster().all_share_memory(),
            side_links_) {}

void Queue::push(Call& call) { calls_.at(pushed_++ % calls_.size()) = &call; }

bool Queue::progress() {
  const bool moved = !side_.finished() && side_.progress();
  if (completed_ == pushed_) return moved;
  if (!failure_.empty()) {
    if (Clock::now() >= failure_due_) throw Error(failure_);
    return moved;
  }
  try {
    const Gpu::Current current(gpu_);
    return (comm_ ? launch() || confirm() : join()) || moved;
  } catch (const Failure& failure) {
    postpone(failure);
    return true;
  }
}

bool Queue::join() {
  const JobConfig& config = session_.config();
  if (!id_) {
    check_variables(config);
    id_ = config.identity.rank == 0 ? library_.make_id() : Id{};
    side_.begin_exchange(at(oldest_).signature, *id_);
    return true;
  }
  if (!side_.finished()) return false;
  const char* network = wants_plugin(config) ? offer_plugin(session_) : nullptr;
  comm_ = library_.make_comm();
  comm_->join(*id_, config.identity.rank, config.identity.size, network);
  check_variables(config);  // NCCL has now added those of nccl.conf
  return true;
}

// NCCL launches from a thread of its own, so a mark that is recorded too early would come before the kernel.
bool Queue::launch() {
  if (!comm_->is_ready() || launched_ == pushed_) return false;
  if (launched_ < enqueued_) {
    at(launched_++).mark->record(*stream_);
  } else {
    comm_->enqueue(at(enqueued_++), *stream_);
  }
  return true;
}

bool Queue::confirm() {
  if (completed_ > oldest_ || completed_ == launched_ || !at(completed_).mark->is_reached()) return false;
  std::ignore = comm_->is_ready();  // it may have ended because of an error
  side_.begin_exchange(at(completed_++).signature);
  return true;
}

Call* Queue::pop_finished() { return completed_ > oldest_ && side_.finished() ? &at(oldest_++) : nullptr; }

// If a rank is lost, NCCL often notices first, but cannot name it. The session gets the time to do so.
void Queue::postpone(const Failure& failure) {
  failure_ = failure.what();
  failure_due_ = Clock::now() + grace_after_failure +
                 (failure.is_remote() ? session_.config().peer_timeout : Duration{});
  log(LogLevel::info, "{}", failure_);
}

// The abort stops NCCL's kernels and launches at once. It then frees memory, which waits for all else on the
// GPU, and so gets a thread that we need not wait for.
void Queue::cancel() {
  side_.cancel();
  oldest_ = completed_ = launched_ = enqueued_ = pushed_;
  if (!comm_) return;
  const auto aborted = std::make_shared<std::promise<void>>();
  const std::future<void> end = aborted->get_future();
  start_thread("gradwire-abort", [comm = comm_.release(), &gpu = gpu_, stream = stream_, aborted] {
    try {
      const Gpu::Current current(gpu);
      delete comm;
    } catch (const Error& error) {
      log(LogLevel::warning, "NCCL cannot be stopped: {}", error.what());
    }
    aborted->set_value();
  }).detach();
  if (end.wait_for(patience_with_abort) == std::future_status::timeout) {
    log(LogLevel::warning, "NCCL has not let go of {} after {:g} s, and is left to do so in the background",
        to_string(gpu_.info().device), to_seconds(patience_with_abort));
  }
}

}  // namespace gradwire::nccl
