#pragma once

#include <cstdint>
#include <string_view>

#include <gradwire/trainer.hpp>

#include "base/clock.hpp"

namespace gradwire::cli {

/// Shows a run on standard error: one line that is redrawn on a terminal, and a line now and then elsewhere.
/// The library's messages pass through it, so that they do not land in the middle of the bar.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ~ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  void on_step(const StepResult& step);
  void on_epoch(const EpochResult& epoch);

  /// A line that stays.
  void print(std::string_view line) const;

 private:
  void show(const StepResult& step, double seconds);

  /// The steps since the display last changed.
  struct Window {
    Instant start = Clock::now();
    std::int64_t steps = 0;
    std::int64_t samples = 0;
    double loss_sum = 0;
  };

  bool terminal_;
  bool shown_ = false;
  Window window_;
};

}  // namespace gradwire::cli
