#include "base/timeline.hpp"

#include <fmt/format.h>
#include <pthread.h>

#include <array>
#include <exception>
#include <new>
#include <utility>

namespace gradwire {
namespace {

thread_local TimelineScope* innermost = nullptr;

/// Of all threads. While there is none, a hook is spared the search for a shared library's thread-locals.
std::atomic<int> scopes_with_timeline = 0;

/// A child, such as a worker that a dataset starts, may find the timeline's lock taken for good.
void leave_scopes_on_fork() {
  static std::once_flag once;
  std::call_once(once, [] { pthread_atfork(nullptr, nullptr, [] { innermost = nullptr; }); });
}

}  // namespace

Timeline* Timeline::current() noexcept {
  if (scopes_with_timeline.load(std::memory_order_relaxed) == 0) return nullptr;
  Timeline* timeline = innermost != nullptr ? innermost->timeline_.get() : nullptr;
  return timeline != nullptr && timeline->is_recording_ ? timeline : nullptr;
}

std::shared_ptr<Timeline> Timeline::share_current() noexcept {
  return current() != nullptr ? innermost->timeline_ : nullptr;
}

void Timeline::add(Track track, Instant start, std::string_view name, std::string_view arguments) noexcept {
  const Instant end = Clock::now();
  const std::scoped_lock lock(mutex_);
  if (!is_recording_) return;
  try {
    if (content_.slices.size() < capacity_) {
      content_.slices.push_back(
          {track, start, end, std::string(name.substr(0, longest_name)), std::string(arguments)});
      return;
    }
  } catch (const std::bad_alloc&) {  // as if it were full
  }
  content_.truncated_at = end;
  is_recording_ = false;
}

Timeline::Content Timeline::content() const {
  const std::scoped_lock lock(mutex_);
  return content_;
}

void Timeline::discard() {
  const std::scoped_lock lock(mutex_);
  is_recording_ = false;
  content_ = {};
}

TimelineScope::TimelineScope(std::shared_ptr<Timeline> timeline, std::optional<Track> only_track) noexcept
    : timeline_(std::move(timeline)), only_track_(only_track), outer_(std::exchange(innermost, this)) {
  if (!timeline_) return;
  ++scopes_with_timeline;
  leave_scopes_on_fork();
}

TimelineScope::~TimelineScope() {
  if (timeline_) --scopes_with_timeline;
  innermost = outer_;
}

void TraceSpan::record() noexcept {
  if (innermost == nullptr) return;  // in a forked child
  const Track track = innermost->only_track_.value_or(track_);
  if (!number_) return timeline_->add(track, start_, name_);
  std::array<char, Timeline::longest_name> name{};
  const char* end = fmt::format_to_n(name.data(), name.size(), "{} {}", name_, *number_).out;
  timeline_->add(track, start_, {name.data(), end});
}

TracePhase::TracePhase(std::string_view name) noexcept : name_(name) {
  if (Timeline::current() == nullptr) return;
  scope_ = innermost;
  outer_ = std::exchange(scope_->phase_, this);
  if (outer_ != nullptr) outer_->span_.reset();
  span_.emplace(Track::steps, name_);
}

TracePhase::~TracePhase() {
  if (scope_ == nullptr) return;
  span_.reset();
  scope_->phase_ = outer_;
  if (outer_ != nullptr) outer_->span_.emplace(Track::steps, outer_->name_);
}

Passage::Passage(Timeline& timeline, Track track, std::string name, std::string arguments)
    : timeline_(timeline.shared_from_this()),
      track_(track),
      name_(std::move(name)),
      arguments_(std::move(arguments)) {}

Passage::~Passage() { end(false); }

void Passage::end(bool has_succeeded) noexcept {
  if (!start_) return;
  const Instant start = *std::exchange(start_, std::nullopt);
  try {
    std::string arguments =
        fmt::format(R"({},"queued_us":{:.3f})", arguments_, 1e6 * to_seconds(start - queued_));
    if (!algorithm_.empty()) arguments += fmt::format(R"(,"algorithm":"{}")", algorithm_);
    timeline_->add(track_, start, has_succeeded ? name_ : "failed " + name_, arguments);
  } catch (const std::exception&) {
    timeline_->add(track_, start, name_);
  }
}

}  // namespace gradwire
