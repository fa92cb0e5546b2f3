#include <algorithm>
#include <utility>

#include <gradwire/data.hpp>
#include <gradwire/ops.hpp>

#include "base/fail.hpp"

namespace gradwire {

Batch::Batch(std::initializer_list<Field> fields) {
  for (const auto& [name, tensor] : fields) add(name, tensor);
}

void Batch::add(std::string name, Tensor tensor) {
  if (contains(name)) fail("Batch: there is already a field \"{}\"", name);
  if (!tensor.defined()) fail("Batch: \"{}\" is an undefined tensor", name);
  if (tensor.shape().axes() == 0) fail("Batch: \"{}\" is a scalar, and needs an axis of samples", name);
  if (!fields_.empty() && tensor.shape()[0] != size()) {
    fail("Batch: \"{}\" has {} samples, but \"{}\" has {}", name, tensor.shape()[0], fields_[0].name, size());
  }
  fields_.push_back({std::move(name), std::move(tensor)});
}

const Tensor& Batch::operator[](std::string_view name) const {
  const auto found = std::ranges::find(fields_, name, &Field::name);
  if (found != fields_.end()) return found->tensor;
  std::string names;
  for (const Field& field : fields_) names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", field.name);
  fail("Batch: there is no field \"{}\"; it has {}", name, names.empty() ? "none" : names);
}

bool Batch::contains(std::string_view name) const {
  return std::ranges::find(fields_, name, &Field::name) != fields_.end();
}

std::int64_t Batch::size() const { return fields_.empty() ? 0 : fields_[0].tensor.shape()[0]; }

Batch Batch::to(Device device) const {
  Batch moved;
  for (const auto& [name, tensor] : fields_) moved.fields_.push_back({name, tensor.to(device)});
  return moved;
}

Batch Batch::slice(std::int64_t begin, std::int64_t end) const {
  if (begin < 0 || begin > end || end > size()) {
    fail("Batch: samples {} to {} are not among its {}", begin, end, size());
  }
  Batch part;
  for (const auto& [name, tensor] : fields_) part.add(name, gradwire::slice(tensor, 0, begin, end));
  return part;
}

}  // namespace gradwire
