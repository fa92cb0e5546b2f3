#include "collective/nccl/launcher.hpp"

#include <optional>

#include "base/clock.hpp"
#include "base/log.hpp"
#include "base/thread.hpp"

namespace gradwire::nccl {
namespace {

using namespace std::chrono_literals;

constexpr Duration nap = 200us;
constexpr Duration patience_with_abort = 5s;

}  // namespace

Launcher::Launcher(std::unique_ptr<Comm> comm, Gpu& gpu, std::shared_ptr<const Stream> stream)
    : gpu_(gpu), stream_(std::move(stream)), comm_(std::move(comm)) {
  for (Job& job : jobs_) job.end = gpu.make_event();
}

void Launcher::start(const Team& team) {
  thread_ = start_thread("gradwire-nccl", [self = shared_from_this(), team] { self->serve(team); });
}

void Launcher::push(const Call& call) {
  const std::scoped_lock lock(mutex_);
  Job& job = jobs_.at(pushed_++ % capacity);
  job.signature = call.signature;
  job.bytes = call.bytes;
  changed_.notify_all();
}

bool Launcher::has_completed(std::size_t index) {
  if (const std::scoped_lock lock(mutex_); failure_) std::rethrow_exception(failure_);
  if (index >= launched_) return false;
  const bool has_ended = jobs_.at(index % capacity).end->is_reached();
  // An error also ends kernels, so it is looked for afterwards.
  const std::unique_lock lock(comm_mutex_, std::try_to_lock);
  if (!lock) return false;
  const Gpu::Current current(gpu_);
  return comm_->is_ready() && has_ended;
}

// The abort stops NCCL's kernels and launches at once. It then frees memory, which waits for all else on the
// GPU.
void Launcher::stop() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(mutex_);
  must_stop_ = true;
  changed_.notify_all();
  const bool in_time = changed_.wait_for(lock, patience_with_abort, [&] { return has_stopped_; });
  lock.unlock();
  if (in_time) return thread_.join();
  thread_.detach();
  log(LogLevel::warning, "NCCL has not let go of {} after {:g} s, and is left to do so in the background",
      to_string(gpu_.info().device), to_seconds(patience_with_abort));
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
  comm_.reset();
  lock.lock();
  has_stopped_ = true;
  changed_.notify_all();
}

void Launcher::launch_all(const Team& team) {
  comm_->join(team);
  if (!await_nccl()) return;
  while (await_job()) {
    const std::scoped_lock lock(comm_mutex_);
    const Job& job = jobs_.at(launched_ % capacity);
    comm_->enqueue(job.signature, job.bytes, *stream_);
    // NCCL launches from yet another thread, so a mark that is recorded too early would come before the
    // kernel.
    if (!await_nccl()) return;
    job.end->record(*stream_);
    ++launched_;
  }
}

// These two return false if the launcher is to stop.
bool Launcher::await_job() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return must_stop_ || launched_ < pushed_; });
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
