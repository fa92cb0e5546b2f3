#pragma once

// Checks an expression's value and gradients against the float64 reference:
//
//     check(OP(softmax(x[0] * x[1], axis)), {any({3, 5}), any({5})});

#include <functional>
#include <string>
#include <vector>

#include <gradwire/ops.hpp>

#include "tensor/reference.hpp"

namespace gradwire {

using Tensors = std::vector<Tensor>;
using Arrays = std::vector<reference::Array>;

struct Op {
  std::string text;
  std::function<Tensor(const Tensors&)> actual;
  std::function<reference::Array(const Arrays&)> expected;
};

/// An expression in the inputs `x`, compiled once for tensors and once for the reference.
#define OP(...)                                                                                            \
  Op {                                                                                                     \
#__VA_ARGS__, [=](const Tensors& x) { return __VA_ARGS__; },                                           \
                                                              [=](const Arrays& x) { return __VA_ARGS__; } \
  }

/// How to draw an input.
struct Input {
  Shape shape;
  float low;
  float high;
  bool whole = false;
  DType dtype = DType::float32;
};

inline Input any(const Shape& shape, float low = -1, float high = 1) { return {shape, low, high}; }
inline Input positive(const Shape& shape) { return {shape, 0.25F, 3}; }

/// The whole numbers from -2 to 2, which land on kinks and tie with each other.
inline Input ties(const Shape& shape) { return {shape, -2, 3, true}; }

inline Input below(std::int64_t limit, const Shape& shape, DType dtype = DType::int64) {
  return {shape, 0, static_cast<float>(limit), true, dtype};
}

/// The same values on every run. All of the suite's tensors reach the device under test through this.
Tensor draw(const Input& input, std::uint64_t seed = 0);

/// Checks the op on one and several threads, in each layout, with each input frozen, with gradients added to
/// earlier ones, and with recording off.
void check(const Op& op, const std::vector<Input>& inputs);

/// The same for given tensors, such as a module's parameters.
void check_on(const Op& op, const Tensors& inputs);

/// While it lives, a GPU may use TF32, and the checks allow for that.
class AllowTf32 {
 public:
  AllowTf32();
  ~AllowTf32();
  AllowTf32(const AllowTf32&) = delete;
  AllowTf32& operator=(const AllowTf32&) = delete;
};

/// The same for bfloat16, on any device that has it.
class UseBf16 {
 public:
  UseBf16();
  ~UseBf16();
  UseBf16(const UseBf16&) = delete;
  UseBf16& operator=(const UseBf16&) = delete;
};

/// Whether GW_TEST_DEVICE has put the suite on a GPU.
inline bool on_gpu() { return !current_device().is_cpu(); }

/// Says where `actual` is further from `expected` than float32 rounding explains. Empty if nowhere.
std::string deviation(const Tensor& actual, const std::vector<reference::Expected>& expected);

/// The same values, off every vector boundary. They end where their memory does, so a read past them is seen.
Tensor unaligned(const Tensor& x);

/// A four-axis tensor's values, stored as a convolution's result is. Gradients pass through.
Tensor channels_last(const Tensor& x);

}  // namespace gradwire
