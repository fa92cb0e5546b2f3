#pragma once

#include <string>
#include <vector>

#include <gradwire/communicator.hpp>

#include "train/tally.hpp"

namespace gradwire::train {

/// All that ranks tell each other in a step, besides gradients.
struct Status {
  Tally tally;
  /// For each parameter, whether it has a gradient.
  std::vector<bool> used;
  bool stop = false;
  bool non_finite = false;
  bool failed = false;
};

/// Combines the ranks' statuses in one small allreduce: tallies add up, and a flag is set if any rank's is.
class StatusExchange {
 public:
  explicit StatusExchange(Communicator& world) : world_(world) {}

  Status combine(const Status& own);

 private:
  void encode(const Status& own);
  [[nodiscard]] Status decode(std::size_t parameters) const;
  void learn_metric_names(const Tally& own);

  Communicator& world_;
  /// Every name that any rank has reported, sorted. A new one costs a second round, once.
  std::vector<std::string> metric_names_;
  std::vector<double> words_;
};

}  // namespace gradwire::train
