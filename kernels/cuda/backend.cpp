#include "kernels/cuda/backend.hpp"

#include "kernels/backend.hpp"
#include "kernels/cuda/conv.hpp"
#include "kernels/cuda/conv_cudnn.hpp"
#include "kernels/cuda/matmul.hpp"

namespace gradwire::kernels::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Gpu& gpu) : gpu_(gpu) {}

  std::shared_ptr<std::byte> allocate(std::size_t bytes, Stream stream) override {
    return gpu_.allocate(bytes, stream);
  }

  void launch(const Kernel& kernel, const Queue& queue) override {
    const Gpu::Current current(gpu_);
    const Site site{gpu_, queue.stream, queue.tf32, tickets_, products_, convolutions_};
    std::visit([&](const auto& arguments) { run(arguments, site); }, kernel);
  }

  bool fuses_pooling(const ConvShape& /*shape*/, bool /*needs_dx*/) const override { return true; }

  bool has_bf16() const override { return gpu_.info().capability >= 80; }

  bool gains_from_bf16(const ConvShape& shape, ConvTail tail) const override {
    // Tensor cores take channels in eights, and cuDNN has engines of its own for a picture's three.
    const bool is_usual = shape.outputs % 8 == 0 && (shape.inputs % 8 == 0 || shape.inputs == 3);
    return has_bf16() && is_usual && !(tail == ConvTail::relu_pool && suits_direct(shape));
  }

 private:
  Gpu& gpu_;
  Tickets tickets_;
  Products products_;
  Convolutions convolutions_;
};

}  // namespace

/// The caller owns the result.
extern "C" [[gnu::visibility("default")]] Backend* gradwire_cuda_backend(Gpu& gpu) {
  return new CudaBackend(gpu);
}

}  // namespace gradwire::kernels::cuda
