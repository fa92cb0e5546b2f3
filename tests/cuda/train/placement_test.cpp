// Tensors and modules across devices and streams.

#include <cmath>
#include <thread>

#include "cuda/train/own_stream.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"
#include "train/fixtures.hpp"

namespace {

using gw::Tensor;
using Floats = std::vector<float>;

constexpr gw::Device cpu = gw::Device::cpu();
constexpr gw::Device gpu = gw::Device::cuda();

TEST_CASE("a tensor goes to the GPU and back, and its gradient the other way") {
  const Tensor x = Tensor::copy_of<float>({1, 2, 3}, {3}).set_requires_grad();
  const Tensor y = gw::square(x.to(gpu)) * 2;
  CHECK(y.device() == gpu);
  CHECK(y.to_vector() == Floats{2, 8, 18});
  gw::sum(y.to(cpu)).backward();
  CHECK(x.grad().device() == cpu);
  CHECK(x.grad().to_vector() == Floats{4, 8, 12});
}

TEST_CASE("a scope decides where tensors are made, but not what they hold") {
  gw::set_seed(3);
  const Floats expected = weights_of(Classifier{});
  const gw::DeviceScope on_gpu(gpu);
  gw::set_seed(3);
  const Classifier model;
  CHECK(model.parameters()[0].tensor.device() == gpu);
  CHECK(weights_of(model) == expected);
  {
    const gw::DeviceScope on_cpu(cpu);
    CHECK(Tensor::zeros({1}).device() == cpu);
  }
  CHECK(Tensor::zeros({1}).device() == gpu);
}

TEST_CASE("mixing devices, or reading a GPU's memory in place, is refused") {
  const Tensor here = Tensor::full({2, 2}, 1);
  const Tensor there = here.to(gpu);
  const Tensor images = gw::reshape(there, {1, 1, 2, 2});
  const Tensor labels = Tensor::zeros({2}, gw::DType::int64);
  const std::vector<std::function<void()>> mixtures{
      [&] { here + there; },
      [&] { gw::where(here, there, 0); },
      [&] { gw::matmul(here, there); },
      [&] { gw::linear(there, here); },
      [&] { gw::linear(there, there, Tensor::zeros({2})); },
      [&] { gw::conv2d(images, images.to(cpu)); },
      [&] {
        gw::cat({there, here}, 0);
      },
      [&] {
        gw::gather(there, 1, gw::reshape(labels, {2, 1}));
      },
      [&] { gw::cross_entropy(there, labels); },
      [&] { gw::mse_loss(there, here); },
  };
  for (const auto& mixture : mixtures) CHECK_THAT(error_of(mixture), has_text("cuda:0") && has_text("cpu"));
  CHECK_THAT(error_of([&] { (void)there.values(); }), has_text("the tensor is on cuda:0; use to_vector()"));
  CHECK_THAT(error_of([&] { (void)here.to(gw::Device::cuda(999)); }), has_text("there is no GPU cuda:999"));
}

TEST_CASE("a bad value is reported by the next read, once, and in the CPU's words") {
  const auto loss_on = [](gw::Device device) {
    return gw::cross_entropy(Tensor::zeros({3, 4}, gw::DType::float32, device),
                             Tensor::copy_of<std::int64_t>({0, std::int64_t{1} << 40, 2}, {3}, device));
  };
  const std::string expected = error_of([&] { loss_on(cpu); });
  REQUIRE_THAT(expected, has_text("label 1099511627776 is out of range"));

  const Tensor loss = loss_on(gpu);
  const Tensor later = gw::cast(Tensor::full({1}, 300, gpu), gw::DType::uint8);
  CHECK(error_of([&] { (void)loss.item(); }) == expected);
  CHECK(std::isnan(loss.item()));
  CHECK(gw::cast(Tensor::full({}, 200, gpu), gw::DType::uint8).item() == 200);

  gw::cast(Tensor::full({1}, 300, gpu), gw::DType::uint8);
  std::thread([] { (void)Tensor::full({}, 1, gpu).item(); }).join();  // it is not that thread's business
  CHECK(error_of(gw::synchronize) == "cast: 300 does not fit in uint8");
}

TEST_CASE("tensors cross the edges of a scope with a stream of its own") {
  const Tensor before = Tensor::full({1000}, 1, gpu) * 2;
  Tensor inside;
  {
    const OwnStream own;
    CHECK(gw::current_stream() == *own.stream);
    CHECK(gw::sum(before).item() == 2000);
    const gw::DeviceScope again(gpu);
    CHECK(gw::current_stream() == *own.stream);
    inside = before * 3;
  }
  CHECK(gw::sum(inside).item() == 6000);
}

TEST_CASE("another GPU's stream is refused") {
  if (gw::list_gpus().size() < 2) {
    WARN("skipped: it needs two GPUs");
    return;
  }
  const auto stream = gw::gpu_of(gw::Device::cuda(1)).make_stream();
  CHECK_THAT(error_of<gw::Error>([&] { gw::DeviceScope{gpu, *stream}; }), has_text("belong to another GPU"));
  CHECK(gw::current_device() == cpu);
}

TEST_CASE("device memory is borrowed without a copy") {
  const Tensor owner = Tensor::copy_of<float>({1, 2, 3, 4, 5}, {5}, gpu);
  const Tensor borrowed = Tensor::borrow(gpu, owner.data() + 1, {2, 2});
  CHECK(borrowed.data() == owner.data() + 1);
  CHECK(gw::matmul(borrowed, borrowed).to_vector() == Floats{16, 21, 28, 37});

  Floats on_host(4);
  CHECK_THAT(error_of([&] { Tensor::borrow(gpu, on_host.data(), {4}); }),
             has_text("not in the memory of cuda:0"));
}

TEST_CASE("a module moves with its handles, and its weights file does not tell where it was") {
  const Scratch folder;
  Classifier model;
  const Tensor handle = model.parameters()[0].tensor;
  const Floats weights = weights_of(model);
  const auto gradient_on = [&](gw::Device device) {
    model.move_to(device);
    CHECK_FALSE(handle.grad().defined());
    loss_of(model)(samples(9).to(device)).mean.backward();
    CHECK(handle.grad().device() == device);
    gw::save_weights(model, folder / to_string(device));
    return handle.grad().to_vector();
  };
  const Floats on_gpu = gradient_on(gpu);
  CHECK(distance(on_gpu, gradient_on(cpu)) < 1e-6);
  CHECK(content_of(folder / "cuda:0") == content_of(folder / "cpu"));

  const gw::DeviceScope scope(gpu);
  Classifier other;
  gw::load_weights(other, folder / "cpu");
  CHECK(weights_of(other) == weights);
}

TEST_CASE("running out of memory gives the sizes, and leaves the GPU usable") {
  const std::string error = error_of<gw::OutOfMemory>([] {
    Tensor::empty({1 << 20, 1 << 20}, gw::DType::float32, gpu);
  });
  CHECK_THAT(error, has_text("4096.00 GiB more was needed on cuda:0") && has_text(" free of "));
  CHECK(gw::sum(Tensor::full({10}, 2, gpu)).item() == 20);
}

}  // namespace
