#include <algorithm>
#include <array>

#include <gradwire/context.hpp>

#include "support/catch.hpp"
#include "tensor/check.hpp"

namespace gradwire {
namespace {

using Floats = std::vector<float>;

TEST_CASE("shapes") {
  const Shape shape{2, 3, 4};
  CHECK(to_string(shape) == "[2, 3, 4]");
  CHECK(shape[-1] == 4);
  CHECK(shape.elements() == 24);
  CHECK(shape.with(-2, 7) == Shape{2, 7, 4});
  CHECK(Shape{2} != Shape{2, 0});
  CHECK(Shape{}.elements() == 1);
}

TEST_CASE("copies of a handle share their elements, and a clone does not") {
  const DeviceScope host(Device::cpu());
  const Tensor original = Tensor::full({2}, 1.5F);
  const Tensors handles{original, original.contiguous(), slice(original, 0, 0, 1)};
  const Tensor clone = original.clone();
  original.values()[0] = 9;
  for (const Tensor& handle : handles) CHECK(handle.values()[0] == 9);
  CHECK(clone.to_vector() == Floats{1.5, 1.5});
  CHECK(original.device() == Device{});
  CHECK_FALSE(Tensor{}.defined());
}

TEST_CASE("zeros are zeros in memory that was used before") {
  CHECK(Tensor::full({1000}, 7).to_vector()[999] == 7);
  CHECK(Tensor::zeros({500}, DType::int64).to_vector<std::int64_t>() == std::vector<std::int64_t>(500));
}

TEST_CASE("random tensors follow their distribution and the seed") {
  const auto variance = [](const Tensor& x) { return mean(square(x - mean(x))).item(); };
  set_seed(7);
  const Tensor uniform = Tensor::uniform({100'001}, -1, 5);
  CHECK(std::ranges::all_of(uniform.to_vector(), [](float value) { return value >= -1 && value <= 5; }));
  CHECK(mean(uniform).item() == Approx(2).margin(0.03));
  CHECK(variance(uniform) == Approx(3).margin(0.05));

  const Tensor normal = Tensor::normal({100'001}, 1, 2);
  CHECK(mean(normal).item() == Approx(1).margin(0.03));
  CHECK(variance(normal) == Approx(4).margin(0.1));
  CHECK(mean(abs(normal - 1) > 4).item() == Approx(0.0455).margin(0.004));

  set_seed(7);
  set_threads(3);
  CHECK((Tensor::uniform({100'001}, -1, 5).to_vector() == uniform.to_vector()));
  CHECK((Tensor::uniform({100'001}, -1, 5).to_vector() != uniform.to_vector()));
  set_threads(0);
}

TEST_CASE("borrowed memory is not copied") {
  std::array<float, 4> values{1, 2, 3, 4};
  const Tensor borrowed = Tensor::borrow(values, {2, 2});
  const Tensor copy = Tensor::copy_of(values, {2, 2});
  values[0] = 11;
  CHECK(sum(borrowed).item() == 20);
  CHECK(sum(copy).item() == 10);
}

TEST_CASE("borrowed memory's owner is held for as long as a view or a history needs it") {
  auto owner = std::make_shared<Floats>(Floats{1, 2, 3});
  const std::weak_ptr<Floats> watch = owner;
  Tensor view = slice(Tensor::borrow(*owner, {3}, owner), 0, 1, 3);
  owner.reset();
  const Tensor weight = Tensor::zeros({2}, DType::float32, Device::cpu()).set_requires_grad();
  const Tensor loss = sum(view * weight);
  view = {};
  CHECK_FALSE(watch.expired());
  loss.backward();
  CHECK(weight.grad().to_vector() == Floats{2, 3});
  CHECK(watch.expired());
}

}  // namespace
}  // namespace gradwire
