#include "collective/lane.hpp"

#include <utility>

#include "collective/tracing.hpp"

namespace gradwire {

Lane::Lane(Session& session, Pump& pump, std::uint64_t context, Group group)
    : session_(session),
      pump_(pump),
      context_(context),
      group_(std::move(group)),
      links_(session, context, group_),
      engine_(Topology::of(group_, session.roster()), links_) {}

std::string Lane::name_of(const Call& call) const {
  return call.signature.as_made_by(group_.rank, group_).name();
}

TrafficStats Lane::traffic() const {
  const Engine::Counters& counters = engine_.counters();
  const GpuBackend* backend = gpu();
  const TrafficStats nccl = backend != nullptr ? backend->nccl_traffic() : TrafficStats{};
  return {counters.sent_bytes + nccl.sent_bytes, counters.received_bytes + nccl.received_bytes,
          counters.staged_bytes};
}

void Lane::interrupt() const {
  if (GpuBackend* backend = gpu()) backend->interrupt();
}

void Lane::await(const Call& call, Spinner::Manner first) {
  ++waiters_;
  pump_.work_until(call.ended, first);
  --waiters_;
}

Activity Lane::activity() const {
  const GpuBackend* backend = gpu();
  const std::scoped_lock lock(queue_mutex_);
  const auto [started, finished, last_started] = tally_.read();
  return {started,
          finished,
          engine_.counters().operations + finished,
          last_started.as_made_by(group_.rank, group_).text(),
          backend != nullptr ? backend->awaited() : Activity::Awaited::peers,
          waiters_ == 0};
}

void Lane::note_departure(const Fault& fault) {
  departure_ = fault;
  has_departure_ = true;
}

GpuBackend& Lane::serve(Gpu& gpu) {
  auto backend = std::make_unique<GpuBackend>(session_, context_, group_, gpu, engine_);
  const std::scoped_lock lock(pump_.mutex());
  gpu_ = std::move(backend);
  served_gpu_ = gpu_.get();
  pump_.hurry();
  return *gpu_;
}

void Lane::trace(Call& call, Timeline& timeline) const {
  call.passage = passage_of(call, context_, group_, engine_.topology(), timeline);
}

bool Lane::push(Call& call) {
  const std::scoped_lock lock(queue_mutex_);
  queue_.push(call);
  return !has_queue_.exchange(true);
}

bool Lane::run_unaided(Call& call, Spinner& spinner, const std::atomic<bool>& closed) noexcept {
  tally_.note_start(call.signature);
  if (call.passage) call.passage->start();
  try {
    engine_.begin(call);
    for (spinner.restart(); !spinner.should_sleep() && !closed && !session_.has_failed();) {
      const bool moved = engine_.progress();
      if (engine_.finished()) {
        tally_.note_finish();
        if (call.passage) call.passage->end();
        engine_is_taken_.store(false, std::memory_order_release);
        return true;
      }
      moved ? spinner.restart() : spinner.pause();
    }
  } catch (const std::exception& error) {
    session_.abandon(Fault::Kind::other, error.what());
  }
  return false;
}

void Lane::adopt(Call& call) {
  push(call);
  newest_ = &call;
  engine_is_taken_ = false;
}

bool Lane::advance() {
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
  if (oldest.passage) oldest.passage->end();
  oldest.end(Call::Outcome::succeeded);
  return true;
}

// Only calls on the GPU overlap, and only one another.
bool Lane::begin_next() {
  if (newest_ != nullptr && !(runs_on_gpu() && gpu_->has_room())) return false;
  std::unique_lock lock(queue_mutex_);
  if (queue_.empty()) return false;
  Call* call = newest_ == nullptr ? &queue_.front() : newest_->next;
  if (call == nullptr || (newest_ != nullptr && !call->is_on_gpu())) return false;
  if (newest_ == nullptr) tally_.note_start(call->signature);
  lock.unlock();
  newest_ = call;
  if (call->passage) call->passage->start();
  runs_on_gpu() ? gpu_->begin(*call) : engine_.begin(*call);
  return true;
}

void Lane::watch(WaitSet& reasons) {
  if (newest_ != nullptr) runs_on_gpu() ? gpu_->watch(reasons) : engine_.watch(reasons);
}

bool Lane::end_all(Call::Outcome outcome) {
  // A caller that has the engine hears the same news. Unless its call is over, it comes here through the
  // queue.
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

}  // namespace gradwire
