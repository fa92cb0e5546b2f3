#include "train/observing/tracer.hpp"

#include <numeric>
#include <vector>

#include "accord/texts.hpp"
#include "base/fail.hpp"
#include "base/interruption.hpp"
#include "base/log.hpp"
#include "cluster/session.hpp"
#include "collective/backstage.hpp"
#include "train/observing/trace_events.hpp"
#include "train/observing/trace_file.hpp"

namespace gradwire::train {
namespace {

constexpr int round_trips = 32;

std::int64_t ticks_of(Instant instant) { return instant.time_since_epoch().count(); }

}  // namespace

Tracer::~Tracer() {
  try {
    if (origin_.is_this_process() && rank_ == 0 && has_news()) write_alone();
  } catch (const std::exception& error) {
    log(LogLevel::error, "the trace is lost: {}", error.what());
  }
}

void Tracer::write_alone() {
  // The others may have gone on without this rank, and then the file is theirs.
  if (size_ > 1 && Backstage::config(world_).elastic && Backstage::session(world_)->has_failed()) return;
  constexpr std::string_view advice =
      "The ranks are asked after the last traced step, and when fit or synchronize returns";
  if (size_ > 1 && plan_.steps_written > 0) {
    return log(LogLevel::warning, "{} has only {} of the {} steps that were traced. {}", file_.string(),
               plan_.steps_written, plan_.steps_taken, advice);
  }
  if (size_ > 1) {
    log(LogLevel::warning, "{} has rank 0 alone, since the run has ended early. {}", file_.string(), advice);
    name_ += ", without the other ranks";
  }
  save(own_events(first_offset_, started_));
}

void Tracer::open(FailureRelay& failures, const TrainerOptions& options) {
  if (world_.rank() == 0 && !options.trace.empty()) {
    failures.guard("opening the trace", [&] {
      if (options.trace_steps < 1)
        fail("Trainer: trace_steps is {}, and must be at least 1", options.trace_steps);
      const InterruptionScope scope(Backstage::config(world_).interrupted);
      prepare_trace_file(options.trace, options.out);
    });
    file_ = options.trace;
    plan_.steps_wanted = options.trace_steps;
  }
  failures.settle();
  regroup();
}

void Tracer::regroup() {
  const TimelineScope unseen(nullptr);
  Plan plan = plan_;
  world_.broadcast({&plan, sizeof plan, DType::uint8});
  if (plan.steps_wanted == 0) return stop();
  file_ = broadcast_texts(world_, {file_.string()}).at(0);
  first_offset_ = measure_offset();
  plan_ = plan;
  rank_ = world_.rank();
  size_ = world_.size();
  name_ = world_.describe(rank_);
  if (timeline_) return;
  timeline_ = std::make_shared<Timeline>(most_slices / static_cast<std::size_t>(size_));
  started_ = Clock::now();
}

/// Rank 0 reads its clock between two allreduces. That is after every rank has begun the first, and before
/// any has ended the second: a round trip for all ranks at once, over links that they have anyway.
ClockOffset Tracer::measure_offset() {
  std::vector<RoundTrip> trips;
  std::optional<Instant> previous_start;
  while (trips.size() < round_trips) {
    const Instant start = Clock::now();
    std::int64_t theirs = world_.rank() == 0 ? ticks_of(start) : 0;
    world_.allreduce(std::span{&theirs, 1});
    if (previous_start) trips.push_back({*previous_start, Instant(Duration(theirs)), Clock::now()});
    previous_start = start;
  }
  return world_.rank() == 0 ? ClockOffset{} : estimate_offset(trips);
}

void Tracer::write() {
  if (!has_news()) return;
  const TimelineScope unseen(nullptr);
  const ClockOffset offset = measure_offset();
  std::int64_t origin = ticks_of(translate(started_, first_offset_, offset));
  world_.allreduce(std::span{&origin, 1}, ReduceOp::min);
  const std::string events =
      gather(or_abort(world_, [&] { return own_events(offset, Instant(Duration(origin))); }));
  const auto count_as_written = [&] {
    plan_.steps_written = plan_.steps_taken;
    if (is_complete()) stop();
  };
  if (rank_ == 0) {
    const InterruptionScope scope(Backstage::config(world_).interrupted);
    save(events);
    count_as_written();
  }
  world_.barrier();  // until then the others keep their slices, in case rank 0 is lost
  count_as_written();
}

std::string Tracer::own_events(const ClockOffset& offset, Instant origin) const {
  Timeline::Content content = timeline_->content();
  if (content.truncated_at) {
    log(LogLevel::warning, "the trace of {} is truncated after {} slices. Trace fewer steps", name_,
        content.slices.size());
  }
  return trace_events(std::move(content), {rank_, name_, first_offset_, offset, origin});
}

/// All ranks' events in turn, on rank 0.
std::string Tracer::gather(const std::string& events) {
  std::vector<std::size_t> lengths(world_.size());
  lengths[rank_] = events.size();
  world_.allgather(Buffer{lengths.data(), std::span{lengths}.size_bytes(), DType::uint8});
  std::string all;
  if (rank_ == 0) or_abort(world_, [&] { all.resize(std::reduce(lengths.begin(), lengths.end())); });
  world_.gather({events.data(), events.size(), DType::uint8},
                {Buffer{all.data(), all.size(), DType::uint8}, lengths});
  return all;
}

/// The run matters more than its trace.
void Tracer::save(std::string_view events) const {
  try {
    write_trace_file(file_, events);
  } catch (const std::exception& error) {
    log(LogLevel::error, "the trace is lost: {}", error.what());
  }
}

void Tracer::stop() {
  plan_ = {};
  if (timeline_) std::exchange(timeline_, nullptr)->discard();
}

}  // namespace gradwire::train
