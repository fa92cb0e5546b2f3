#include "kernels/cuda/conv_cudnn.hpp"

#include "base/cuda/status.hpp"
#include "base/fail.hpp"

namespace gradwire::kernels::cuda {

void Convolutions::run(ConvPass pass, const ConvShape& shape, Arithmetic arithmetic, const ConvArrays& arrays,
                       const Site& site) {
  const auto alignment = [](const void* array) { return alignment_of(array, 32); };
  const ConvProblem problem = ConvProblem::of(
      pass, shape, {alignment(arrays.x), alignment(arrays.filters), alignment(arrays.y)}, arithmetic);

  const std::scoped_lock lock(mutex_);
  if (!handle_) {
    cudnnHandle_t handle = nullptr;
    cudnn::check(cudnnCreate(&handle), "start");
    handle_.reset(handle);
  }
  cudnn::check(cudnnSetStream(handle_.get(), gradwire::cuda::native(site.stream)), "take a stream");
  const ConvPlan& plan = plans_.find_or(problem, [&] {
    return plan_convolution(problem, [&](cudnn::Descriptor& descriptor, cudnnBackendDescriptorType_t type) {
      if (type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
        descriptor.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle_.get());
      if (type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle_.get());
    });
  });

  const std::shared_ptr<std::byte> workspace = site.scratch<std::byte>(plan.workspace_bytes);
  const cudnn::Descriptor pack = pack_addresses({arrays.x, arrays.filters, arrays.y}, workspace.get());
  const cudnnStatus_t status = cudnnBackendExecute(handle_.get(), plan.plan.native(), pack.native());
  if (status != CUDNN_STATUS_SUCCESS) {
    fail<Error>("conv2d: cuDNN cannot compute {}: {}", to_string(problem), cudnn::describe(status));
  }
}

}  // namespace gradwire::kernels::cuda
