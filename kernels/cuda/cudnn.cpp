#include "kernels/cuda/cudnn.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace gradwire::kernels::cuda::cudnn {

std::string describe(cudnnStatus_t status) {
  std::array<char, 1024> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size() - 1);
  return fmt::format("{}{}{}", cudnnGetErrorString(status), reason[0] != 0 ? ": " : "", reason.data());
}

void check(cudnnStatus_t status, const char* action) {
  if (status != CUDNN_STATUS_SUCCESS) fail<Error>("cuDNN cannot {}: {}", action, describe(status));
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t handle = nullptr;
  check(cudnnBackendCreateDescriptor(type, &handle), "make a descriptor");
  handle_.reset(handle);
}

void Descriptor::set(Attribute name, const Descriptor& value) {
  cudnnBackendDescriptor_t handle = value.native();
  set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &handle);
}

void Descriptor::set(Attribute name, cudnnBackendAttributeType_t type, std::int64_t count,
                     const void* values) {
  check(cudnnBackendSetAttribute(native(), name, type, count, values), "set an attribute");
}

void Descriptor::finalize() { check(try_finalize(), "accept a descriptor"); }

std::size_t Descriptor::count(Attribute name, cudnnBackendAttributeType_t type) const {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(native(), name, type, 0, &count, nullptr), "count an attribute's values");
  return static_cast<std::size_t>(count);
}

std::size_t Descriptor::get(Attribute name, cudnnBackendAttributeType_t type, std::size_t room,
                            void* values) const {
  if (room == 0) return 0;
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(native(), name, type, static_cast<std::int64_t>(room), &count, values),
        "read an attribute");
  return std::min(static_cast<std::size_t>(count), room);
}

std::int64_t Descriptor::get_number(Attribute name) const {
  std::int64_t value = 0;
  get(name, CUDNN_TYPE_INT64, 1, &value);
  return value;
}

// cuDNN fills in descriptors that the caller has made.

Descriptor Descriptor::get_part(Attribute name, cudnnBackendDescriptorType_t type) const {
  Descriptor part(type);
  cudnnBackendDescriptor_t handle = part.native();
  get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &handle);
  return part;
}

std::vector<Descriptor> Descriptor::get_parts(Attribute name, cudnnBackendDescriptorType_t type) const {
  std::vector<cudnnBackendDescriptor_t> handles(count(name, CUDNN_TYPE_BACKEND_DESCRIPTOR));
  std::vector<Descriptor> parts;
  parts.reserve(handles.size());
  for (cudnnBackendDescriptor_t& handle : handles) handle = parts.emplace_back(type).native();
  const std::size_t filled = get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.size(), handles.data());
  parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(filled), parts.end());
  return parts;
}

}  // namespace gradwire::kernels::cuda::cudnn
