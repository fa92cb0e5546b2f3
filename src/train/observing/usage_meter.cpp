#include "train/observing/usage_meter.hpp"

#include <utility>

#include "base/random.hpp"

namespace gradwire::train {

Lap& Lap::operator+=(const Lap& other) {
  data += other.data;
  compute += other.compute;
  waiting += other.waiting;
  return *this;
}

void Streak::add(std::int64_t step_samples, const Lap& lap) {
  if (left_out < warm_up) {
    ++left_out;
    return;
  }
  samples += step_samples;
  sum += lap;
  // Reservoir sampling, since a fixed stride could keep in step with epochs or checkpoints.
  const auto step = static_cast<std::uint64_t>(steps++);
  const std::uint64_t place = step < most_probes ? step : random_word(0, step) % (step + 1);
  if (place < most_probes) probes.at(place) = lap;
}

void UsageMeter::add(std::int64_t samples, const Lap& lap) {
  ++steps_;
  samples_ += samples;
  sum_ += lap;
  latest_.add(samples, lap);
}

void UsageMeter::regroup(int ranks) {
  if (latest_.is_telling()) earlier_ = latest_;
  latest_ = {.ranks = ranks};
}

Duration LoopMeter::begin_step(std::int64_t era, int ranks) {
  const bool has_regrouped = std::exchange(era_, era) != era;
  if (has_regrouped) meter_.regroup(ranks);
  return has_regrouped || meter_.steps() == 0 ? Duration{} : Clock::now() - step_ended_;
}

}  // namespace gradwire::train
