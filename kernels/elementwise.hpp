#pragma once

// What each element-wise op computes, as scalar functors that every back end shares. They follow PyTorch at
// kinks and ties, and none of them turns a NaN into a number.

#include <cmath>
#include <cstdint>
#include <variant>

#include "base/host_device.hpp"

namespace gradwire::kernels {
namespace unary {

// `gradient` takes the op's input, or its output where `from_output` is set, which frees the input sooner.

struct Negate {
  static constexpr bool from_output = true;
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return -x; }
  GRADWIRE_HOST_DEVICE float gradient(float /*y*/, float dy) const { return -dy; }
};

struct Abs {
  static constexpr bool from_output = false;
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return std::fabs(x); }
  GRADWIRE_HOST_DEVICE float gradient(float x, float dy) const {
    return (x > 0 ? dy : 0.0F) - (x < 0 ? dy : 0.0F);
  }
};

struct Exp {
  static constexpr bool from_output = true;
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return std::exp(x); }
  GRADWIRE_HOST_DEVICE float gradient(float y, float dy) const { return dy * y; }
};

struct Log {
  static constexpr bool from_output = false;
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return std::log(x); }
  GRADWIRE_HOST_DEVICE float gradient(float x, float dy) const { return dy / x; }
};

struct Sqrt {
  static constexpr bool from_output = true;
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return std::sqrt(x); }
  GRADWIRE_HOST_DEVICE float gradient(float y, float dy) const { return dy / (2 * y); }
};

struct Square {
  static constexpr bool from_output = false;
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return x * x; }
  GRADWIRE_HOST_DEVICE float gradient(float x, float dy) const { return 2 * x * dy; }
};

struct Pow {
  static constexpr bool from_output = false;
  float exponent;
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return std::pow(x, exponent); }
  GRADWIRE_HOST_DEVICE float gradient(float x, float dy) const {
    return exponent == 0 ? 0.0F : dy * exponent * std::pow(x, exponent - 1);
  }
};

struct Clamp {
  static constexpr bool from_output = false;
  float low;
  float high;
  GRADWIRE_HOST_DEVICE float operator()(float x) const {
    const float raised = x < low ? low : x;
    return raised > high ? high : raised;
  }
  GRADWIRE_HOST_DEVICE float gradient(float x, float dy) const { return (*this)(x) == x ? dy : 0.0F; }
};

struct Relu {
  static constexpr bool from_output = true;
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return x < 0 ? 0.0F : x; }
  GRADWIRE_HOST_DEVICE float gradient(float y, float dy) const { return y <= 0 ? 0.0F : dy; }
};

struct LeakyRelu {
  static constexpr bool from_output = false;
  float slope;
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return x > 0 ? x : x * slope; }
  GRADWIRE_HOST_DEVICE float gradient(float x, float dy) const { return x > 0 ? dy : dy * slope; }
};

struct Sigmoid {
  static constexpr bool from_output = true;
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return 1 / (1 + std::exp(-x)); }
  GRADWIRE_HOST_DEVICE float gradient(float y, float dy) const { return dy * y * (1 - y); }
};

struct Tanh {
  static constexpr bool from_output = true;
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return std::tanh(x); }
  GRADWIRE_HOST_DEVICE float gradient(float y, float dy) const { return dy * (1 - y * y); }
};

/// x times the normal distribution's share below x.
struct Gelu {
  static constexpr bool from_output = false;
  static constexpr float sqrt_half = 0.70710678F;
  static constexpr float peak_density = 0.39894228F;
  GRADWIRE_HOST_DEVICE static float share_below(float x) { return 0.5F * std::erfc(-sqrt_half * x); }
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return x * share_below(x); }
  GRADWIRE_HOST_DEVICE float gradient(float x, float dy) const {
    return dy * (share_below(x) + x * peak_density * std::exp(-0.5F * x * x));
  }
};

/// The usual (1 + tanh(u)) / 2 is written as a sigmoid of 2u, which does not cancel for negative x.
struct GeluTanh {
  static constexpr bool from_output = false;
  /// 2u = x * (linear + cubic * x * x)
  static constexpr float linear = 1.59576912F;
  static constexpr float cubic = linear * 0.044715F;
  GRADWIRE_HOST_DEVICE static float share_below(float x) { return Sigmoid{}(x * (linear + cubic * x * x)); }
  GRADWIRE_HOST_DEVICE float operator()(float x) const { return x * share_below(x); }
  GRADWIRE_HOST_DEVICE float gradient(float x, float dy) const {
    const float share = share_below(x);
    return dy * (share + share * (1 - share) * x * (linear + 3 * cubic * x * x));
  }
};

}  // namespace unary

namespace binary {

struct Add {
  GRADWIRE_HOST_DEVICE float operator()(float a, float b) const { return a + b; }
};

struct Subtract {
  GRADWIRE_HOST_DEVICE float operator()(float a, float b) const { return a - b; }
};

struct Multiply {
  GRADWIRE_HOST_DEVICE float operator()(float a, float b) const { return a * b; }
};

struct Divide {
  GRADWIRE_HOST_DEVICE float operator()(float a, float b) const { return a / b; }
};

struct Maximum {
  GRADWIRE_HOST_DEVICE float operator()(float a, float b) const { return a > b || std::isnan(a) ? a : b; }
};

struct Minimum {
  GRADWIRE_HOST_DEVICE float operator()(float a, float b) const { return a < b || std::isnan(a) ? a : b; }
};

/// The part of a maximum's gradient that goes to `a`.
struct ShareOfMaximum {
  GRADWIRE_HOST_DEVICE float operator()(float a, float b) const {
    const float share = a == b ? 0.5F : 1.0F;
    return a < b ? 0.0F : share;
  }
};

/// `value` where the condition is as wanted, and zero elsewhere. Unlike a product it drops NaNs there too.
struct Mask {
  bool wanted;
  GRADWIRE_HOST_DEVICE float operator()(float condition, float value) const {
    return (condition != 0) == wanted ? value : 0.0F;
  }
};

struct BinaryCrossEntropy {
  GRADWIRE_HOST_DEVICE float operator()(float logit, float target) const {
    return unary::Relu{}(logit)-logit * target + std::log1p(std::exp(-std::fabs(logit)));
  }
};

}  // namespace binary

using UnaryOp = std::variant<unary::Negate, unary::Abs, unary::Exp, unary::Log, unary::Sqrt, unary::Square,
                             unary::Pow, unary::Clamp, unary::Relu, unary::LeakyRelu, unary::Sigmoid,
                             unary::Tanh, unary::Gelu, unary::GeluTanh>;

using BinaryOp =
    std::variant<binary::Add, binary::Subtract, binary::Multiply, binary::Divide, binary::Maximum,
                 binary::Minimum, binary::ShareOfMaximum, binary::Mask, binary::BinaryCrossEntropy>;

}  // namespace gradwire::kernels
