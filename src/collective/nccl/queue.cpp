#include "collective/nccl/queue.hpp"

#include "base/log.hpp"
#include "collective/nccl/environment.hpp"

namespace gradwire::nccl {
namespace {

using namespace std::chrono_literals;

// Longer than the session takes to find a rank that has exited.
constexpr Duration grace_after_failure = 1500ms;

}  // namespace

Queue::Queue(const Library& library, Session& session, std::uint64_t context, const Group& group, Gpu& gpu,
             std::shared_ptr<const Stream> stream)
    : library_(library),
      session_(session),
      group_(group),
      gpu_(gpu),
      stream_(std::move(stream)),
      launcher_(std::make_shared<Launcher>(library.make_comm(), gpu, stream_)),
      side_links_(session, side_of(context), group),
      side_(Topology::of(group, session.roster()), side_links_) {}

void Queue::push(Call& call) {
  job_.plan(call, group_.rank, group_.size());
  launcher_->push(job_);
  entries_.at(pushed_++ % entries_.size()) = {&call, job_.traffic(group_.rank, group_.size())};
}

bool Queue::progress() {
  const bool moved = !side_.finished() && side_.progress();
  if (completed_ == pushed_) return moved;
  if (!failure_.empty()) {
    if (Clock::now() >= failure_due_) throw Error(failure_);
    return moved;
  }
  try {
    return (has_joined_ ? mark_launched() || confirm() : join()) || moved;
  } catch (const Failure& failure) {
    postpone(failure);
    return true;
  }
}

bool Queue::join() {
  const JobConfig& config = session_.config();
  if (!id_) {
    check_variables(config);
    const Gpu::Current current(gpu_);
    id_ = group_.rank == 0 ? library_.make_id() : Id{};
    side_.begin_exchange(at(oldest_).signature, *id_);
    return true;
  }
  if (!side_.finished()) return false;
  const char* network = wants_plugin(config) ? offer_plugin(session_) : nullptr;
  launcher_->start({*id_, group_.rank, group_.size(), network});
  has_joined_ = true;
  return true;
}

bool Queue::mark_launched() {
  if (marked_ == launcher_->launched()) return false;
  at(marked_++).mark->record(*stream_);
  return true;
}

bool Queue::confirm() {
  if (completed_ > oldest_ || completed_ == marked_) return false;
  // An error or an abort also ends kernels, so those are looked for afterwards.
  const bool has_ended = at(completed_).mark->is_reached();
  if (!launcher_->is_sound() || !has_ended) return false;
  if (completed_ == 0) check_variables(session_.config());  // NCCL has now added those of nccl.conf
  side_.begin_exchange(at(completed_++).signature);
  return true;
}

Call* Queue::pop_finished() {
  if (completed_ == oldest_ || !side_.finished()) return nullptr;
  const auto& [call, traffic] = entries_.at(oldest_++ % entries_.size());
  sent_bytes_ += traffic.sent_bytes;
  received_bytes_ += traffic.received_bytes;
  return call;
}

// If a rank is lost, NCCL often notices first, but cannot name it. The session gets the time to do so.
void Queue::postpone(const Failure& failure) {
  failure_ = failure.what();
  failure_due_ = Clock::now() + grace_after_failure +
                 (failure.is_remote() ? session_.config().peer_timeout : Duration{});
  log(LogLevel::info, "{}", failure_);
}

void Queue::cancel() {
  side_.cancel();
  const LogLevel level = empty() ? LogLevel::info : LogLevel::warning;
  oldest_ = completed_ = marked_ = pushed_;
  if (!launcher_->stop())
    log(level, "NCCL is slow to let go of {}, and is left to do so in the background",
        to_string(gpu_.info().device));
}

}  // namespace gradwire::nccl
