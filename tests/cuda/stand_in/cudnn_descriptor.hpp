#pragma once

// A descriptor of cuDNN's graph API: attributes that are set, then finalised, and then read.

#include <cudnn.h>

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "cuda/stand_in/convolution.hpp"

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  int device;
  cudaStream_t stream = nullptr;
};

namespace gradwire::stand_in::dnn {

constexpr cudnnStatus_t bad = CUDNN_STATUS_BAD_PARAM;
constexpr cudnnStatus_t unsupported = CUDNN_STATUS_NOT_SUPPORTED;

struct Engine {
  std::vector<cudnnBackendNumericalNote_t> numerical_notes;
  std::vector<cudnnBackendBehaviorNote_t> behavior_notes;
  Rounding rounding = Rounding::exact;
  std::int64_t workspace_bytes = 0;
  /// The heuristics also offer engines that turn out not to support the graph.
  bool has_plan = true;
};

/// By global index, which is also the order in which the heuristics offer them.
const std::vector<Engine>& engines();

/// What finalising has made of a descriptor. Each kind inherits that of its parts, and adds to it.
struct Meaning {
  Tensor tensor;
  Convolution convolution;
  /// Expires with the operation graph, which engines refer to and do not copy.
  std::weak_ptr<void> graph;
  /// From a handle.
  int device = -1;
  std::int64_t engine = -1;
};

/// What the attributes of one of the three operations are called.
struct OperationNames {
  cudnnBackendAttributeName_t alpha, beta, convolution;
  std::array<cudnnBackendAttributeName_t, 3> tensors;
  Convolution::Role result;
};
OperationNames names_of(cudnnBackendDescriptorType_t kind);

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t kind);

  static Descriptor& from(cudnnBackendDescriptor_t opaque);

  void set(Name name, Type type, std::int64_t count, const void* elements);
  void finalize();
  /// Returns how many elements there are, or how many it wrote.
  std::int64_t get(Name name, Type type, std::int64_t room, void* elements) const;

  /// Refuses unless it is of this kind and finalised.
  [[nodiscard]] const Meaning& as(cudnnBackendDescriptorType_t kind) const;

  template <class Element>
  [[nodiscard]] std::vector<Element> all(Name name) const {
    const std::vector<std::byte>& bytes = attribute(name).bytes;
    std::vector<Element> elements(bytes.size() / sizeof(Element));
    std::memcpy(static_cast<void*>(elements.data()), bytes.data(), bytes.size());
    return elements;
  }

  template <class Element>
  [[nodiscard]] Element one(Name name) const {
    return all<Element>(name).front();
  }

  [[nodiscard]] bool has(Name name) const { return attributes_.contains(name); }

 private:
  struct Attribute {
    Type type{};
    std::vector<std::byte> bytes;
    /// If it names a descriptor or a handle.
    Meaning part;
  };

  [[nodiscard]] const Attribute& attribute(Name name) const;
  [[nodiscard]] float scale(Name name) const;
  /// Finalises a descriptor that the caller made for a result.
  static void fill(cudnnBackendDescriptor_t opaque, cudnnBackendDescriptorType_t kind,
                   const Meaning& meaning);

  [[nodiscard]] Meaning interpret() const;
  [[nodiscard]] Tensor to_tensor() const;
  [[nodiscard]] Convolution to_convolution() const;
  [[nodiscard]] Convolution to_operation() const;
  [[nodiscard]] Meaning part_of_graph(Name name) const;
  void check_variant_pack() const;

  cudnnBackendDescriptorType_t kind_;
  std::map<Name, Attribute> attributes_;
  std::optional<Meaning> meaning_;
  std::shared_ptr<void> life_ = std::make_shared<char>();
};

}  // namespace gradwire::stand_in::dnn
