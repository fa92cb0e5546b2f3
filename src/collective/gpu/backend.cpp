#include "collective/gpu/backend.hpp"

#include <algorithm>
#include <thread>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/nap.hpp"
#include "base/settings.hpp"
#include "collective/nccl/environment.hpp"
#include "transport/user_module.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;

constexpr Duration patience_with_draining = 5s;

}  // namespace

GpuBackend::GpuBackend(Session& session, std::uint64_t context, const Group& group, Gpu& gpu, Engine& engine)
    : session_(session), context_(context), group_(group), gpu_(gpu), engine_(engine) {}

void GpuBackend::admit(Call& call, Stream stream) {
  if (const std::scoped_lock lock(marks_mutex_); !spare_marks_.empty()) {
    call.mark = std::move(spare_marks_.back());
    spare_marks_.pop_back();
  }
  if (!call.mark) call.mark = gpu_.make_event();
  call.mark->record(stream);
}

Activity::Awaited GpuBackend::awaited() const {
  using enum Activity::Awaited;
  if (calls_with_nccl_ > 0 && nccl_->is_confirming()) return peers;
  if (calls_with_nccl_ > 0) return nccl_->is_joining() ? nccl_joining : nccl_running;
  return stage_ == Stage::input ? own_gpu : peers;
}

void GpuBackend::interrupt() {
  if (carrier_ == Carrier::nccl) nccl_->interrupt();
}

std::string GpuBackend::way() const {
  const Carrier carrier = carrier_;
  if (carrier == Carrier::unchosen) return session_.transport_names();
  if (carrier == Carrier::engine) return ferry_->way() + "/" + session_.transport_names();
  if (!nccl::wants_plugin(session_.config())) return "nccl";
  const std::string& choice = session_.config().transport;
  return "nccl/" + (is_module_path(choice) ? session_.transport_names() : choice);
}

void GpuBackend::begin(Call& call) {
  newest_ = &call;
  stage_ = Stage::input;
  last_move_ = Clock::now();
}

bool GpuBackend::progress() {
  bool moved = advance_newest();
  if (nccl_) moved |= nccl_->progress();
  if (moved) last_move_ = Clock::now();
  return moved;
}

bool GpuBackend::advance_newest() {
  if (stage_ == Stage::idle || stage_ == Stage::done) return false;
  if (stage_ == Stage::input || stage_ == Stage::copy) return await_mark();
  const bool moved = engine_.progress();
  if (!engine_.finished()) return moved;
  if (stage_ == Stage::payload) {
    ferry_->end();
    stage_ = Stage::done;
  } else {
    end_agreement();
  }
  return true;
}

bool GpuBackend::await_mark() {
  const bool alone = group_.size() == 1;
  if (!newest_->mark->is_reached()) {
    // With several ranks, the session watches all waits.
    const Duration limit = session_.config().stall_timeout;
    if (!alone || Clock::now() - last_move_ < limit) return false;
    session_.abandon(
        Fault::Kind::timeout,
        fmt::format("{} has not finished the work that was queued before the call after {:g} s. If "
                    "that is to be expected, raise {}",
                    to_string(device()), to_seconds(limit), name_of(Setting::stall_timeout)));
  } else if (!alone) {
    begin_agreement();
  } else if (stage_ == Stage::input && !newest_->input.bytes.empty()) {
    copy_to_self();
  } else {
    stage_ = Stage::done;
  }
  return true;
}

void GpuBackend::copy_to_self() {
  const std::span<const std::byte> from = newest_->input.bytes;
  std::byte* to = newest_->values.bytes.data();
  stage_ = Stage::copy;
  if (to != from.data()) gpu_.copy(to, from.data(), from.size(), *stream_);
  newest_->mark->record(*stream_);
}

// The engine compares counts as it goes. NCCL would hang, or write past a block.
bool GpuBackend::needs_rehearsal() const {
  return carrier_ == Carrier::nccl && newest_->signature.cut == Signature::pairwise;
}

void GpuBackend::begin_agreement() {
  if (newest_->passage) newest_->passage->start();  // until now it has only waited for its input
  stage_ = Stage::agreement;
  if (needs_rehearsal()) return engine_.begin_rehearsal(*newest_);
  if (carrier_ == Carrier::unchosen) ballot_.emplace(session_, group_, gpu_.info());
  engine_.begin_exchange(newest_->signature, ballot_ ? ballot_->cards() : std::span<std::byte>{});
}

void GpuBackend::end_agreement() {
  if (!ballot_) return hand_over();
  if (choose_carrier()) needs_rehearsal() ? begin_agreement() : hand_over();
}

bool GpuBackend::choose_carrier() {
  if (const std::optional<Fault> objection = ballot_->objection()) {
    session_.raise(*objection);
    return false;
  }
  if (const nccl::Library* library = ballot_->winner()) {
    nccl_.emplace(*library, session_, context_, group_, gpu_, stream_);
  } else {
    ferry_ = std::make_unique<Ferry>(gpu_, *stream_);
  }
  carrier_ = nccl_ ? Carrier::nccl : Carrier::engine;
  ballot_.reset();
  return true;
}

void GpuBackend::hand_over() {
  if (newest_->signature.count == 0 && newest_->signature.cut != Signature::pairwise) {
    stage_ = Stage::done;
  } else if (nccl_) {
    if (newest_->passage) newest_->passage->set_algorithm("NCCL");
    nccl_->push(*newest_);
    ++calls_with_nccl_;
    stage_ = Stage::idle;
  } else {
    stage_ = Stage::payload;
    ferry_->begin(*newest_);
    engine_.begin(*newest_, ferry_.get());
  }
}

void GpuBackend::watch(WaitSet& reasons) {
  engine_.watch(reasons);
  if (nccl_) nccl_->watch(reasons);
  const Instant now = Clock::now();
  reasons.wake_at(now + nap_after(now - last_move_));
}

bool GpuBackend::finish_oldest() {
  Call* finished = nullptr;
  if (nccl_ && !nccl_->empty()) {
    finished = nccl_->pop_finished();
    if (finished == nullptr) return false;
    --calls_with_nccl_;
  } else if (stage_ == Stage::done) {
    finished = newest_;
    stage_ = Stage::idle;
  }
  if (finished == nullptr) return false;
  const std::scoped_lock lock(marks_mutex_);
  spare_marks_.push_back(std::move(finished->mark));
  return true;
}

void GpuBackend::cancel() noexcept {
  const bool may_have_work = stage_ == Stage::payload || stage_ == Stage::copy || (nccl_ && !nccl_->empty());
  stage_ = Stage::idle;
  try {
    if (nccl_) nccl_->cancel();
    if (may_have_work) drain();
  } catch (const std::exception& error) {
    log(LogLevel::warning, "{} may still use the buffer of a call that has failed: {}", to_string(device()),
        error.what());
  }
  if (ferry_) ferry_->end();
}

void GpuBackend::drain() {
  const std::unique_ptr<GpuEvent> end = gpu_.make_event();
  end->record(*stream_);
  for (const Instant start = Clock::now(); !end->is_reached(); std::this_thread::sleep_for(shortest_nap)) {
    if (Clock::now() - start > patience_with_draining)
      fail<Timeout>("its work has not stopped after {:g} s", to_seconds(patience_with_draining));
  }
}

}  // namespace gradwire
