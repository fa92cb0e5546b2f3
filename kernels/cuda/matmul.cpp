#include "kernels/cuda/matmul.hpp"

#include "base/cuda/status.hpp"
#include "base/fail.hpp"

namespace gradwire::kernels::cuda {

bool Products::try_to_run(const MatMul& product, const Site& site) {
  const ProductProblem problem = ProductProblem::of(product, site.tf32);

  const std::scoped_lock lock(mutex_);
  if (!handle_) {
    cublasLtHandle_t handle = nullptr;
    check(cublasLtCreate(&handle), "start");
    handle_.reset(handle);
  }
  const auto& plan =
      plans_.find_or(problem, [&] { return plan_product(handle_.get(), problem, product.bias); });
  if (!plan) return false;

  const ProductDescriptors& told = plan->descriptors;
  told.set_bias(product.bias);
  const auto workspace = site.scratch<std::byte>(static_cast<Index>(plan->choice.workspaceSize));
  const float alpha = 1;
  const float beta = product.accumulate ? 1 : 0;
  check(cublasLtMatmul(handle_.get(), told.operation.get(), &alpha, product.b.data, told.first.get(),
                       product.a.data, told.second.get(), &beta, product.c, told.result.get(), product.c,
                       told.result.get(), &plan->choice.algo, workspace.get(), plan->choice.workspaceSize,
                       gradwire::cuda::native(site.stream)),
        "multiply");
  return true;
}

void run(const MatMul& product, const Site& site) {
  if (product.m == 0 || product.n == 0) return;
  // cuBLASLt's ReLU is a maximum with zero, which may hide a NaN. Its bias has faulted on odd addresses.
  const bool fuses = product.bias != nullptr && !product.relu && alignment_of(product.bias, 16) == 16;
  MatMul bare = product;
  bare.bias = nullptr;
  if (product.k == 0) {
    if (!product.accumulate) site.clear(product.c, product.m * product.n);
  } else if (fuses && site.products.try_to_run(product, site)) {
    return;
  } else if (!site.products.try_to_run(bare, site)) {
    fail<Error>("matmul: cuBLASLt has no algorithm for [{}, {}] times [{}, {}] on {}", product.m, product.k,
                product.k, product.n, site.gpu.info().name);
  }
  run(BiasAndRelu{product.m, product.n, product.bias, product.relu, product.c}, site);
}

}  // namespace gradwire::kernels::cuda
