#pragma once

#include <mutex>

#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/matmul_plan.hpp"
#include "kernels/cuda/recent.hpp"

namespace gradwire::kernels::cuda {

/// One GPU's cuBLASLt. A plan holds the address of its bias, so threads take turns to queue work.
class Products {
 public:
  /// False, with nothing queued, if cuBLASLt has no algorithm for it.
  template <class T>
  [[nodiscard]] bool try_to_run(const MatMulOf<T>& product, const Site& site);

 private:
  std::mutex mutex_;
  Owned<cublasLtContext, cublasLtDestroy> handle_;
  Recent<ProductProblem, std::optional<ProductPlan>, 1024> plans_;
};

}  // namespace gradwire::kernels::cuda
