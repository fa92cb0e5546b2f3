#include <gradwire/binding/foreign_model.hpp>
#include <gradwire/binding/stored_elements.hpp>
#include <gradwire/layers.hpp>

#include "support/catch.hpp"
#include "support/errors.hpp"
#include "tensor/backward.hpp"

namespace gradwire {
namespace {

using Strides = std::vector<std::int64_t>;

TEST_CASE("a foreign model shares its parts, and counts each once") {
  const auto layer = std::make_shared<Linear>(2, 3);
  const Tensor gain = Tensor::full({}, 2).set_requires_grad();
  ForeignModel model;
  model.include("blocks.0", layer);
  model.include("blocks.1", layer);
  model.include("tied", layer->weight());
  model.include("head.gain", gain);

  std::string names;
  for (const NamedTensor& parameter : model.parameters()) names += parameter.name + " ";
  CHECK(names == "blocks.0.weight blocks.0.bias head.gain ");
  model.freeze("*.weight");
  CHECK_FALSE(layer->weight().requires_grad());

  CHECK(error_of([&] { model.include("head.gain", Tensor::zeros({1})); }) ==
        "include: the name \"head.gain\" is taken");
  CHECK(error_of([&] { model.include("twice", gain * 2); }).find("detach()") != std::string::npos);
}

TEST_CASE("a foreign model carries buffers") {
  const auto norm = std::make_shared<BatchNorm>(2);
  ForeignModel model;
  model.include("norm", norm);
  model.include_buffer("again", norm->running().mean);
  model.include_buffer("count", Tensor::zeros({}, DType::int64));

  std::string names;
  for (const NamedTensor& buffer : model.buffers()) names += buffer.name + " ";
  CHECK(names == "norm.running_mean norm.running_var norm.num_batches_tracked count ");
  CHECK(error_of([&] { model.include("count", Tensor::zeros({1})); }) ==
        "include: the name \"count\" is taken");
  CHECK(error_of([&] { model.include_buffer("w", norm->weight()); }).ends_with("make it a parameter"));
}

TEST_CASE("stored elements have the strides of their order") {
  CHECK(stored_elements(Tensor::zeros({2, 1, 3, 1})).strides == Strides{3, 3, 1, 1});
  const Tensor picture = conv2d(Tensor::zeros({2, 3, 4, 5}), Tensor::zeros({6, 3, 1, 1}));
  CHECK(stored_elements(picture).strides == Strides{120, 1, 30, 6});
}

TEST_CASE("stored elements outlive a move of their tensor") {
  auto values = std::make_shared<std::vector<float>>(4, 1.0F);
  const std::weak_ptr<void> alive = values;
  const Tensor parameter = Tensor::borrow(*values, {4}, values);
  StoredElements stored = stored_elements(slice(parameter, 0, 1, 3));
  CHECK(stored.first.get() == &values->at(1));

  values.reset();
  move_values(parameter, Tensor::empty({4}, DType::float32, Device::cpu()));
  CHECK_FALSE(alive.expired());
  stored = {};
  CHECK(alive.expired());
}

}  // namespace
}  // namespace gradwire
