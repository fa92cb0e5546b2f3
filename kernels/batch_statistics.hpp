#pragma once

#include <cmath>

#include "base/host_device.hpp"
#include "kernels/kernels.hpp"

namespace gradwire::kernels {

/// What `BatchStatistics` does for one column, on every back end.
GRADWIRE_HOST_DEVICE inline void take_statistics(const BatchStatistics& kernel, Index column) {
  double mean = 0;
  double variance = 0;
  if (kernel.sums == nullptr) {
    mean = kernel.running_mean[column];
    variance = kernel.running_variance[column];
  } else if (const double rows = kernel.sums[2 * kernel.columns]; rows > 0) {
    mean = kernel.sums[column] / rows;
    variance = kernel.sums[kernel.columns + column] / rows - mean * mean;
    if (variance < 0) variance = 0;
    if (rows > 1 && kernel.running_mean != nullptr) {
      const double kept = 1.0 - kernel.momentum;
      kernel.running_mean[column] =
          static_cast<float>(kept * kernel.running_mean[column] + kernel.momentum * mean);
      kernel.running_variance[column] = static_cast<float>(kept * kernel.running_variance[column] +
                                                           kernel.momentum * variance * rows / (rows - 1));
      if (column == 0 && kernel.batches != nullptr) ++*kernel.batches;
    }
  }
  kernel.by_column.mean[column] = static_cast<float>(mean);
  kernel.by_column.inverse_deviation[column] = static_cast<float>(1 / std::sqrt(variance + kernel.eps));
}

}  // namespace gradwire::kernels
