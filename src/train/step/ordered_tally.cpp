#include "train/step/ordered_tally.hpp"

#include <span>

namespace gradwire::train {

Tally OrderedTally::combine(Communicator& world, std::int64_t count, const Tally& rough) const {
  // A row for each micro-batch. It is zero on all ranks but one, so the allreduce rounds nothing.
  const std::size_t width = 1 + rough.metrics.size();
  std::vector<WeightedSum> table(count * width);
  for (const auto& [number, tally] : own_) {
    WeightedSum* cell = &table[number * width];
    *cell = tally.loss;
    for (const auto& [name, unused] : rough.metrics) {
      ++cell;
      if (const auto metric = tally.metrics.find(name); metric != tally.metrics.end()) *cell = metric->second;
    }
  }
  static_assert(sizeof(WeightedSum) == 2 * sizeof(double));
  world.allreduce({table.data(), 2 * table.size(), DType::float64});

  Tally total{.samples = rough.samples};
  for (auto cell = table.begin(); cell != table.end();) {
    total.loss += *cell++;
    for (const auto& [name, unused] : rough.metrics) total.metrics[name] += *cell++;
  }
  return total;
}

}  // namespace gradwire::train
