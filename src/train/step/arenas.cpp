#include "train/step/arenas.hpp"

#include <numeric>
#include <utility>

#include "base/placement.hpp"
#include "tensor/backward.hpp"
#include "tensor/impl.hpp"

namespace gradwire::train {
namespace {

Tensor registered_floats(Communicator& world, std::int64_t count, Device device) {
  const auto memory = std::make_shared<RegisteredMemory>(
      world.allocate(static_cast<std::size_t>(count) * sizeof(float), device));
  return Tensor::borrow(device, static_cast<float*>(memory->buffer<float>().data), {count}, memory);
}

}  // namespace

Arenas::Arenas(Communicator& world, std::vector<NamedTensor> parameters, Device device, int parts)
    : alignment_(std::lcm(floats_in_a_line, parts)),
      parameters_(std::move(parameters)),
      extents_(parameters_.size()),
      segments_(parameters_.size()) {
  for (const NamedTensor& parameter : parameters_) tensors_.push_back(parameter.tensor);
  std::int64_t elements = 0;
  for (std::size_t index = size(); index-- > 0;) {
    const std::int64_t count = tensors_[index].shape().elements();
    segments_[index] = {elements, count};
    extents_[index] = {static_cast<std::size_t>(elements), static_cast<std::size_t>(count)};
    elements = static_cast<std::int64_t>(padded(extents_[index]).end());
  }
  gradients_ = registered_floats(world, elements, device);
  squares_ = Tensor::zeros({std::ssize(parameters_)}, DType::float64, device);
}

void Arenas::move_weights_in(Communicator& world, bool registered) {
  const std::int64_t elements = gradients_.shape().elements();
  weights_ = registered ? registered_floats(world, elements, device())
                        : Tensor::zeros({elements}, DType::float32, device());
  attach();
}

Arenas::~Arenas() {
  // Another Trainer may have taken the model over, and be in the middle of a step.
  for (std::size_t index = 0; index < size(); ++index) {
    if (holds(index)) place_gradient(tensors_[index], {});
  }
}

Extent Arenas::extent_of(std::size_t first, std::size_t end) const {
  const std::size_t offset = extents_[end - 1].offset;
  return {offset, extents_[first].end() - offset};
}

Extent Arenas::padded(Extent extent) const {
  return {extent.offset, (extent.count + alignment_ - 1) / alignment_ * alignment_};
}

Tensor Arenas::part_of(const Tensor& arena, std::size_t parameter) const {
  return view_of(arena, tensors_[parameter].shape(), segments_[parameter].offset);
}

bool Arenas::holds(std::size_t parameter) const {
  return weights_.defined() && tensors_[parameter].data() == extents_[parameter].of(weights_).data();
}

bool Arenas::is_attached() const {
  for (std::size_t index = 0; index < size(); ++index) {
    if (!holds(index)) return false;
  }
  return true;
}

void Arenas::attach() {
  for (std::size_t index = 0; index < size(); ++index) {
    const Tensor& parameter = tensors_[index];
    if (!holds(index)) move_values(parameter, part_of(weights_, index));
    place_gradient(parameter, part_of(gradients_, index));
  }
}

void Arenas::measure_gradients(std::size_t first, std::size_t last) {
  launch(device(), kernels::SumsOfSquares{std::span(segments_).subspan(first, last - first),
                                          gradients_.data(), squares_.data<double>() + first});
}

Tensor make_passing(const Shape& shape, DType dtype) {
  const auto memory = std::make_shared<std::vector<std::byte>>(shape.elements() * size_of(dtype));
  return make_tensor_at({{memory, memory->data()}, Device::cpu()}, shape, dtype);
}

void spread_arena(Communicator& world, const Tensor& arena) {
  const std::span values(arena.data(), static_cast<std::size_t>(arena.shape().elements()));
  world.broadcast({values, arena.device()}, 0, stream_of(arena.device()));
}

}  // namespace gradwire::train
