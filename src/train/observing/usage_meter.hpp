#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/clock.hpp"
#include "base/waiting.hpp"

namespace gradwire::train {

/// Where one rank's time for a step went, or for several.
struct Lap {
  /// Without a batch.
  Duration data{};
  Duration compute{};
  /// For other processes.
  Duration waiting{};

  [[nodiscard]] Duration total() const { return data + compute + waiting; }
  Lap& operator+=(const Lap& other);
};

/// Times the step that this thread takes while it lives.
class Stopwatch {
 public:
  /// `data` is how long the step's batch was waited for.
  [[nodiscard]] Lap lap(Duration data) const {
    return {data, Clock::now() - start_ - waits_.total(), waits_.total()};
  }

 private:
  WaitMeter waits_;
  Instant start_ = Clock::now();
};

/// Steps in a row that the same ranks took together, without the first few, which warm up.
struct Streak {
  static constexpr std::int64_t warm_up = 2;
  /// Fewer say nothing about a run.
  static constexpr std::int64_t fewest_steps = 8;
  static constexpr std::size_t most_probes = 256;

  void add(std::int64_t step_samples, const Lap& lap);
  [[nodiscard]] bool is_telling() const { return steps >= fewest_steps; }

  int ranks = 0;
  std::int64_t left_out = 0;
  std::int64_t steps = 0;
  std::int64_t samples = 0;
  Lap sum;
  /// An even draw from the steps, which is the same on all ranks. Sums cannot tell whether the ranks waited
  /// in the same steps or in turns, and with these no step has to ask the other ranks.
  std::array<Lap, most_probes> probes{};
};

/// One rank's account of its steps. It owns no clock.
class UsageMeter {
 public:
  void add(std::int64_t samples, const Lap& lap);

  /// The next steps are taken by a new group of so many ranks.
  void regroup(int ranks);

  [[nodiscard]] std::int64_t steps() const { return steps_; }
  [[nodiscard]] std::int64_t samples() const { return samples_; }
  [[nodiscard]] const Lap& sum() const { return sum_; }

  /// The latest that is telling, if any is. So a regrouping at a run's very end loses nothing.
  [[nodiscard]] const Streak& streak() const { return latest_.is_telling() ? latest_ : earlier_; }

 private:
  std::int64_t steps_ = 0;
  std::int64_t samples_ = 0;
  Lap sum_;
  Streak latest_;
  Streak earlier_;
};

/// The same for a loop of the user's, where the time between two steps goes into making a batch.
class LoopMeter {
 public:
  /// While it lives, the loop is in some other call of the Trainer, which does not count.
  class Pause {
   public:
    explicit Pause(LoopMeter& loop) : loop_(loop) {}
    ~Pause() { loop_.step_ended_ += Clock::now() - start_; }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    LoopMeter& loop_;
    Instant start_ = Clock::now();
  };

  /// Runs `step`, which trains on so many samples here, with the `ranks` of the job's `era`.
  template <class Step>
  auto measure(std::int64_t samples, std::int64_t era, int ranks, const Step& step) {
    const Duration data = begin_step(era, ranks);
    const Stopwatch watch;
    auto result = step();
    if (result.samples > 0) meter_.add(samples, watch.lap(data));
    step_ended_ = Clock::now();
    return result;
  }

  [[nodiscard]] const UsageMeter& meter() const { return meter_; }

 private:
  /// Returns the time since the last one.
  Duration begin_step(std::int64_t era, int ranks);

  UsageMeter meter_;
  std::optional<std::int64_t> era_;
  Instant step_ended_;
};

}  // namespace gradwire::train
