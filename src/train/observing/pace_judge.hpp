#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

namespace gradwire::train {

/// One rank's mean step over a window of steps.
struct Timing {
  double samples = 0;
  /// Seconds of loading or of computing, whichever took longer, since they overlap.
  double working = 0;
  /// The same with the waits for other ranks.
  double elapsed = 0;
};

/// Tells from the ranks' timings which are slow, and how to share the batch. It owns no clock.
///
/// A step's time is some fixed part and some part for each sample, in a proportion that is unknown. So a rank
/// is called slow only if it is slow both by the step and by the sample. Shares are planned as if nothing
/// were fixed, which errs on the side of too small a change.
class PaceJudge {
 public:
  /// What a window should last, in seconds.
  static constexpr double window_time = 0.5;
  /// The windows in a row that a verdict rests on.
  static constexpr std::size_t persistence = 6;

  struct Options {
    std::int64_t batch = 1;
    std::int64_t granule = 1;
    bool balance = false;
    /// For each rank, `Roster::ranks_on_a_core`.
    std::vector<double> crowding;
  };

  struct Laggard {
    int rank;
    /// Its time over a typical rank's.
    double ratio;
  };

  explicit PaceJudge(Options options);

  /// Takes a window of `window()` steps with `shares()`, and may change both. Returns the ranks that have now
  /// proved slow for the first time, the slowest first.
  std::vector<Laggard> observe(std::span<const Timing> timings);

  [[nodiscard]] std::int64_t window() const { return window_; }

  /// Each rank's whole granules of a full batch.
  [[nodiscard]] const std::vector<std::int64_t>& shares() const { return shares_; }

  /// Whether any rank has more than the least share that a rank may have.
  [[nodiscard]] bool can_balance() const;

 private:
  using Shares = std::vector<std::int64_t>;

  struct Window {
    /// Seconds of work in a step, by rank.
    std::vector<double> times;
    /// How slow each rank was, or 1 if that held up nobody.
    std::vector<double> ratios;
    /// The seconds of a step that are not worth acting on.
    double slack = 0;
    bool all_had_samples = true;
  };

  static Window window_of(std::span<const Timing> timings, double step_time);
  std::vector<Laggard> find_laggards();

  void rebalance();
  void adopt(Shares shares);
  [[nodiscard]] Shares fastest_shares(std::span<const double> times) const;
  [[nodiscard]] Shares trial_shares(std::span<const double> times) const;
  /// What `rank`, which takes `time` now, would take for a share.
  [[nodiscard]] double time_for(std::size_t rank, std::int64_t share, double time) const;
  [[nodiscard]] double longest_time(const Shares& shares, std::span<const double> times) const;
  [[nodiscard]] std::int64_t unevenness(const Shares& shares) const;

  Options options_;
  std::int64_t least_share_;
  Shares even_;
  Shares shares_;
  std::int64_t window_;
  bool is_warm_ = false;
  /// The latest windows, all with the present shares.
  std::deque<Window> history_;
  std::vector<bool> is_named_;

  /// Windows since the shares changed, and how many must pass before a trial.
  std::size_t calm_ = 0;
  std::size_t patience_ = persistence;
  bool is_on_trial_ = false;
};

}  // namespace gradwire::train
