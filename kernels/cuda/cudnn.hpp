#pragma once

// cuDNN's backend descriptors, with types.

#include <cudnn_graph.h>

#include <array>
#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/owned.hpp"

namespace gradwire::kernels::cuda::cudnn {

/// A status in words, with cuDNN's own account of this thread's last failure.
std::string describe(cudnnStatus_t status);

/// Throws an Error that says "cuDNN cannot `action`" and why.
void check(cudnnStatus_t status, const char* action);

// clang-format off
constexpr auto type_of(const std::int64_t* /*value*/) { return CUDNN_TYPE_INT64; }
constexpr auto type_of(const float* /*value*/) { return CUDNN_TYPE_FLOAT; }
constexpr auto type_of(const char* /*value*/) { return CUDNN_TYPE_CHAR; }
constexpr auto type_of(const void* const* /*value*/) { return CUDNN_TYPE_VOID_PTR; }
constexpr auto type_of(const cudnnHandle_t* /*value*/) { return CUDNN_TYPE_HANDLE; }
constexpr auto type_of(const cudnnDataType_t* /*value*/) { return CUDNN_TYPE_DATA_TYPE; }
constexpr auto type_of(const cudnnConvolutionMode_t* /*value*/) { return CUDNN_TYPE_CONVOLUTION_MODE; }
constexpr auto type_of(const cudnnBackendHeurMode_t* /*value*/) { return CUDNN_TYPE_HEUR_MODE; }
constexpr auto type_of(const cudnnBackendNumericalNote_t* /*value*/) { return CUDNN_TYPE_NUMERICAL_NOTE; }
constexpr auto type_of(const cudnnBackendBehaviorNote_t* /*value*/) { return CUDNN_TYPE_BEHAVIOR_NOTE; }
// clang-format on

class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  [[nodiscard]] cudnnBackendDescriptor_t native() const { return handle_.get(); }

  template <class Range>
  void set_all(Attribute name, const Range& values) {
    set(name, type_of(std::data(values)), std::ssize(values), std::data(values));
  }
  template <class T>
  void set(Attribute name, const T& value) {
    set(name, type_of(&value), 1, &value);
  }
  void set(Attribute name, const Descriptor& value);

  void finalize();
  /// For a descriptor that cuDNN may well turn down.
  [[nodiscard]] cudnnStatus_t try_finalize() { return cudnnBackendFinalize(native()); }

  template <class T>
  [[nodiscard]] std::vector<T> get_all(Attribute name) const {
    std::vector<T> values(count(name, type_of(static_cast<T*>(nullptr))));
    values.resize(get(name, type_of(values.data()), values.size(), values.data()));
    return values;
  }
  [[nodiscard]] std::int64_t get_number(Attribute name) const;
  [[nodiscard]] Descriptor get_part(Attribute name, cudnnBackendDescriptorType_t type) const;
  [[nodiscard]] std::vector<Descriptor> get_parts(Attribute name, cudnnBackendDescriptorType_t type) const;

 private:
  void set(Attribute name, cudnnBackendAttributeType_t type, std::int64_t count, const void* values);
  [[nodiscard]] std::size_t count(Attribute name, cudnnBackendAttributeType_t type) const;
  /// Returns how many it wrote.
  std::size_t get(Attribute name, cudnnBackendAttributeType_t type, std::size_t room, void* values) const;

  Owned<void, cudnnBackendDestroyDescriptor> handle_;
};

}  // namespace gradwire::kernels::cuda::cudnn
