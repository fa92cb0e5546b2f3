// An application that already uses CUDA: its data is made on the GPU, on its own stream, and its model has an
// op of its own. gradwire reads that data where it lies.

#include <cstdio>
#include <exception>
#include <stdexcept>
#include <vector>

#include <gradwire/cuda.hpp>
#include <gradwire/gradwire.hpp>

#include "kernels.hpp"

namespace gw = gradwire;

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

gw::Tensor snake(const gw::Tensor& x) {
  const int count = static_cast<int>(x.shape().elements());
  const auto forward = [count](std::span<const gw::Tensor> inputs) {
    gw::Tensor y = gw::Tensor::empty(inputs[0].shape());  // on the input's GPU
    snake_forward(inputs[0].data(), y.data(), count, gw::cuda_stream());
    check(cudaGetLastError());
    return y;
  };
  const auto backward = [count](std::span<const gw::Tensor> inputs, const gw::Tensor& /*y*/,
                                const gw::Tensor& dy) {
    const gw::Tensor dx = gw::Tensor::empty(dy.shape());
    snake_backward(inputs[0].data(), dy.data(), dx.data(), count, gw::cuda_stream());
    check(cudaGetLastError());
    return std::vector{dx};
  };
  return gw::custom_op("snake", {x}, forward, backward);
}

struct Model : gw::Module {
  gw::Linear& hidden = add<gw::Linear>("hidden", 1, 16);
  gw::Linear& output = add<gw::Linear>("output", 16, 1);

  [[nodiscard]] gw::Tensor forward(const gw::Tensor& x) const override { return output(snake(hidden(x))); }
};

void train(gw::Communicator& world, gw::Device gpu, cudaStream_t stream, float* memory, int samples) {
  const gw::DeviceScope scope(gpu, {stream});
  Model model;
  auto loss = [&](const gw::Batch& batch) { return gw::mse_loss(model(batch["x"]), batch["y"]); };
  gw::Trainer trainer{world, model, loss, gw::AdamW{.lr = 0.03}};

  float* const x = memory;
  float* const y = memory + samples;
  const gw::Batch batch{{"x", gw::Tensor::borrow(gw::device_of(x), x, {samples, 1})},
                        {"y", gw::Tensor::borrow(gw::device_of(y), y, {samples, 1})}};
  for (int step = 1; step <= 200; ++step) {
    simulate(x, y, samples, step * world.size() + world.rank(), stream);  // the step is queued behind it
    const gw::StepResult result = trainer.step(batch);
    if (world.rank() == 0 && step % 50 == 0) std::printf("step %d: loss %.5f\n", step, result.loss);
  }
}

}  // namespace

int main() {
  try {
    gw::Communicator world = gw::Communicator::connect();
    const gw::Device gpu = gw::choose_device(world, "cuda").device;

    constexpr int samples = 64;
    cudaStream_t stream = nullptr;
    float* memory = nullptr;
    check(cudaSetDevice(gpu.index));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaMalloc(reinterpret_cast<void**>(&memory), 2 * samples * sizeof(float)));
    train(world, gpu, stream, memory, samples);
    check(cudaStreamSynchronize(stream));
    check(cudaFree(memory));
    check(cudaStreamDestroy(stream));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
