#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <gradwire/communicator.hpp>

#include "train/step/tally.hpp"

namespace gradwire::train {

/// All that ranks tell each other in a step, besides gradients.
struct Status {
  Tally tally;
  /// For each parameter and table, whether it has a gradient.
  std::vector<bool> used;
  bool stop = false;
  bool non_finite = false;
  bool failed = false;
  /// Workers wait to join.
  bool newcomers = false;
  /// Bytes of gradients that went to servers.
  std::uint64_t pushed_bytes = 0;
  /// With staleness, the ranks that wait for this status before they go on.
  int waiting = 0;
  /// Some metric is missing, since its name is not yet known to all ranks.
  bool lacks_metrics = false;
  /// With staleness, `ModelBuffers::terms`.
  std::vector<double> buffers;
  /// With staleness, those of the ranks that have measured theirs.
  WeightedSum gradient_norms;
};

/// Combines the ranks' statuses in one small allreduce: tallies add up, and a flag is set if any rank's is.
class StatusExchange {
 public:
  explicit StatusExchange(Communicator& world) : world_(world) {}

  Status combine(const Status& own);

  /// For a sum that the caller makes, with no `combine` in between. It learns no metric's name.
  void encode(const Status& own, std::vector<double>& words) const;
  [[nodiscard]] Status decode(const Status& own, std::span<const double> words) const;
  [[nodiscard]] bool knows_metrics_of(const Tally& own) const;

  /// For new ranks, which know no names.
  void forget_metrics() { metric_names_.clear(); }

 private:
  void learn_metric_names(const Tally& own);

  Communicator& world_;
  /// Every name that any rank has reported, sorted. A new one costs a second round, once.
  std::vector<std::string> metric_names_;
  std::vector<double> words_;
};

}  // namespace gradwire::train
