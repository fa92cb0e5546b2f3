#include "train/arenas.hpp"

#include <utility>

#include "base/placement.hpp"
#include "tensor/backward.hpp"
#include "tensor/impl.hpp"

namespace gradwire::train {

Arenas::Arenas(Communicator& world, std::vector<NamedTensor> parameters, Device device)
    : parameters_(std::move(parameters)), extents_(parameters_.size()), segments_(parameters_.size()) {
  constexpr std::int64_t line = 64 / sizeof(float);
  for (const NamedTensor& parameter : parameters_) tensors_.push_back(parameter.tensor);
  std::int64_t elements = 0;
  for (std::size_t index = size(); index-- > 0;) {
    const std::int64_t count = tensors_[index].shape().elements();
    segments_[index] = {elements, count};
    extents_[index] = {static_cast<std::size_t>(elements), static_cast<std::size_t>(count)};
    elements = (elements + count + line - 1) / line * line;
  }
  const auto registered = std::make_shared<RegisteredMemory>(
      world.allocate(static_cast<std::size_t>(elements) * sizeof(float), device));
  gradients_ =
      Tensor::borrow(device, static_cast<float*>(registered->buffer<float>().data), {elements}, registered);
  weights_ = Tensor::zeros({elements}, DType::float32, device);
  squares_ = Tensor::zeros({std::ssize(parameters_)}, DType::float64, device);
  attach();
}

Arenas::~Arenas() {
  for (const Tensor& tensor : tensors_) place_gradient(tensor, {});
}

Tensor Arenas::part_of(const Tensor& arena, std::size_t parameter) const {
  return view_of(arena, tensors_[parameter].shape(), segments_[parameter].offset);
}

void Arenas::attach() {
  for (std::size_t index = 0; index < size(); ++index) {
    const Tensor& parameter = tensors_[index];
    if (parameter.data() != extents_[index].of(weights_).data())
      move_values(parameter, part_of(weights_, index));
    place_gradient(parameter, part_of(gradients_, index));
  }
}

void Arenas::measure_gradients(std::size_t first, std::size_t last) {
  launch(device(), kernels::SumsOfSquares{std::span(segments_).subspan(first, last - first),
                                          gradients_.data(), squares_.data<double>() + first});
}

void spread_arena(Communicator& world, const Tensor& arena) {
  const std::span values(arena.data(), static_cast<std::size_t>(arena.shape().elements()));
  world.broadcast({values, arena.device()}, 0, stream_of(arena.device()));
}

}  // namespace gradwire::train
