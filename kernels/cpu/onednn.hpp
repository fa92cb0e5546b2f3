#pragma once

// oneDNN 2 and 3 behind one header. They differ in how a primitive is described.

#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include <gradwire/half.hpp>

namespace gradwire::kernels::cpu {

template <class T>
inline constexpr auto onednn_type =
    std::is_same_v<T, BFloat16> ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;

/// The primitives of one kernel. oneDNN caches them; their working memory comes from our cache.
class OneDnn {
 public:
  OneDnn();

  template <class Primitive, class... Operation>
  [[nodiscard]] typename Primitive::primitive_desc describe(const Operation&... operation) const {
#if DNNL_VERSION_MAJOR >= 3
    return {engine(), operation..., attributes_};
#else
    return {typename Primitive::desc(operation...), attributes_, engine()};
#endif
  }

  template <class Primitive, class Forward, class... Operation>
  [[nodiscard]] typename Primitive::primitive_desc describe_backward(const Forward& forward,
                                                                     const Operation&... operation) const {
#if DNNL_VERSION_MAJOR >= 3
    return {engine(), operation..., forward, attributes_};
#else
    return {typename Primitive::desc(operation...), attributes_, engine(), forward};
#endif
  }

  /// What is described from now on adds to its destination.
  void accumulate();

  static dnnl::memory wrap(const dnnl::memory::desc& layout, const void* data);

  /// It lives as long as this.
  dnnl::memory scratch(const dnnl::memory::desc& layout);

  void reorder(const dnnl::memory& from, const dnnl::memory& to);

  /// Arguments with an empty description are left out.
  void execute(const dnnl::primitive_desc_base& plan, std::unordered_map<int, dnnl::memory> arguments);

 private:
  static const dnnl::engine& engine();

  dnnl::primitive_attr attributes_;
  dnnl::stream stream_{engine()};
  std::vector<std::shared_ptr<std::byte>> blocks_;
};

}  // namespace gradwire::kernels::cpu
