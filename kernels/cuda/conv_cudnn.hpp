#pragma once

#include <mutex>

#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/conv_plan.hpp"
#include "kernels/cuda/recent.hpp"

namespace gradwire::kernels::cuda {

/// With their channels last. The pass writes one of them.
struct ConvArrays {
  const void* x;
  const void* filters;
  const void* y;
};

/// One GPU's cuDNN. Neither its handle nor its plans are safe to share, so threads take turns to queue work.
class Convolutions {
 public:
  void run(ConvPass pass, const ConvShape& shape, Arithmetic arithmetic, const ConvArrays& arrays,
           const Site& site);

 private:
  std::mutex mutex_;
  Owned<cudnnContext, cudnnDestroy> handle_;
  Recent<ConvProblem, ConvPlan, 1024> plans_;
};

}  // namespace gradwire::kernels::cuda
