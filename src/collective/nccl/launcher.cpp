#include "collective/nccl/launcher.hpp"

#include <optional>

#include "base/clock.hpp"
#include "base/thread.hpp"

namespace gradwire::nccl {
namespace {

using namespace std::chrono_literals;

constexpr Duration spin_for_next_job = 100us;
constexpr Duration nap = 200us;
constexpr Duration patience_with_abort = 5s;

}  // namespace

Launcher::Launcher(std::unique_ptr<Comm> comm, Gpu& gpu, std::shared_ptr<const Stream> stream)
    : gpu_(gpu), stream_(std::move(stream)), comm_(std::move(comm)) {}

void Launcher::start(const Team& team) {
  thread_ = start_thread("gradwire-nccl", [self = shared_from_this(), team] { self->serve(team); });
}

void Launcher::push(const Job& job) {
  const std::scoped_lock lock(mutex_);
  jobs_.at(pushed_ % capacity) = job;
  ++pushed_;
  changed_.notify_all();
}

std::size_t Launcher::launched() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  return launched_;
}

bool Launcher::is_sound() {
  const std::unique_lock lock(comm_mutex_, std::try_to_lock);
  return lock && !must_stop_ && comm_->is_ready();
}

void Launcher::interrupt() {
  const std::scoped_lock lock(mutex_);
  if (!must_stop_.exchange(true)) stop_due_ = Clock::now() + patience_with_abort;
  changed_.notify_all();
}

// The abort stops NCCL's kernels and launches at once. It then frees memory, which waits for all else on the
// GPU, and with some topologies for the host's other ranks.
bool Launcher::stop() {
  interrupt();
  if (!thread_.joinable()) return true;
  std::unique_lock lock(mutex_);
  const bool in_time = changed_.wait_until(lock, stop_due_, [&] { return has_stopped_; });
  lock.unlock();
  in_time ? thread_.join() : thread_.detach();
  return in_time;
}

void Launcher::serve(const Team& team) {
  std::optional<Gpu::Current> current;
  std::exception_ptr failure;
  try {
    current.emplace(gpu_);
    launch_all(team);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  std::unique_lock lock(mutex_);
  failure_ = failure;
  changed_.wait(lock, [&] { return must_stop_.load(); });
  lock.unlock();
  std::unique_lock comm_lock(comm_mutex_);
  comm_.reset();
  comm_lock.unlock();
  lock.lock();
  has_stopped_ = true;
  changed_.notify_all();
}

void Launcher::launch_all(const Team& team) {
  comm_->join(team);
  if (!await_nccl()) return;
  while (await_job()) {
    const std::scoped_lock lock(comm_mutex_);
    comm_->enqueue(jobs_.at(launched_ % capacity), *stream_);
    // NCCL launches from yet another thread, so the kernel is not on the stream before this.
    if (!await_nccl()) return;
    ++launched_;
  }
}

// These two return false if the launcher is to stop.
bool Launcher::await_job() {
  const auto has_news = [&] { return must_stop_ || launched_ < pushed_; };
  for (const Instant start = Clock::now(); !has_news() && Clock::now() - start < spin_for_next_job;)
    std::this_thread::yield();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, has_news);
  return !must_stop_;
}

bool Launcher::await_nccl() {
  for (const Instant start = Clock::now(); !must_stop_;) {
    if (comm_->is_ready()) return true;
    Clock::now() - start < polite_spin ? std::this_thread::yield() : std::this_thread::sleep_for(nap);
  }
  return false;
}

}  // namespace gradwire::nccl
