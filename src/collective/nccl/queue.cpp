#include "collective/nccl/queue.hpp"

#include "base/log.hpp"
#include "collective/nccl/environment.hpp"

namespace gradwire::nccl {
namespace {

using namespace std::chrono_literals;

// Longer than the session takes to find a rank that has exited.
constexpr Duration grace_after_failure = 1500ms;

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

void Queue::push(Call& call) {
  calls_.at(pushed_++ % calls_.size()) = &call;
  if (launcher_) launcher_->push(call);
}

bool Queue::progress() {
  const bool moved = !side_.finished() && side_.progress();
  if (completed_ == pushed_) return moved;
  if (!failure_.empty()) {
    if (Clock::now() >= failure_due_) throw Error(failure_);
    return moved;
  }
  try {
    return (launcher_ ? confirm() : join()) || moved;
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
    id_ = config.identity.rank == 0 ? library_.make_id() : Id{};
    side_.begin_exchange(at(oldest_).signature, *id_);
    return true;
  }
  if (!side_.finished()) return false;
  const char* network = wants_plugin(config) ? offer_plugin(session_) : nullptr;
  launcher_ = std::make_shared<Launcher>(library_.make_comm(), gpu_, stream_);
  launcher_->start({*id_, config.identity.rank, config.identity.size, network});
  for (std::size_t index = 0; index < pushed_; ++index) launcher_->push(at(index));
  return true;
}

bool Queue::confirm() {
  if (completed_ > oldest_ || !launcher_->has_completed(completed_)) return false;
  if (completed_ == 0) check_variables(session_.config());  // NCCL has now added those of nccl.conf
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

void Queue::cancel() {
  side_.cancel();
  oldest_ = completed_ = pushed_;
  if (launcher_) launcher_->stop();
}

}  // namespace gradwire::nccl
