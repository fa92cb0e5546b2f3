#pragma once

// The oracle of the op suite: float64 numbers that remember how they were computed. A reference op is then a
// plain loop, and its exact gradient and the error that float32 may make both come for free.

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace reference {

class Real {
 public:
  Real(double value = 0);

  /// `value`, as a function of `x` with this derivative.
  Real(double value, const Real& x, double slope) : Real(value) { depend_on(x, slope); }

  [[nodiscard]] double value() const { return value_; }

  /// The size of all that went into the value. Rounding errors are proportional to this, and not to a result
  /// in which terms may have cancelled.
  [[nodiscard]] double scale() const { return scale_; }

  /// Only for a sum that nothing has used yet.
  void add(const Real& term);
  void add_product(const Real& a, const Real& b);

  friend Real operator+(const Real& a, const Real& b) { return {a.value_ + b.value_, a, 1, b, 1}; }
  friend Real operator-(const Real& a, const Real& b) { return {a.value_ - b.value_, a, 1, b, -1}; }
  friend Real operator*(const Real& a, const Real& b) {
    return {a.value_ * b.value_, a, b.value_, b, a.value_};
  }
  friend Real operator/(const Real& a, const Real& b) {
    return {a.value_ / b.value_, a, 1 / b.value_, b, -a.value_ / (b.value_ * b.value_)};
  }
  friend Real exp(const Real& x) { return {std::exp(x.value_), x, std::exp(x.value_)}; }
  friend Real log(const Real& x) { return {std::log(x.value_), x, 1 / x.value_}; }

 private:
  friend class Gradients;

  Real(double value, const Real& a, double a_slope, const Real& b, double b_slope) : Real(value, a, a_slope) {
    depend_on(b, b_slope);
  }
  void depend_on(const Real& x, double slope);

  double value_;
  double scale_;
  std::uint32_t id_;
};

/// A number that a float32 result must be close to.
struct Expected {
  double value = 0;
  double scale = 0;
};

/// The derivatives of a weighted sum of outputs, by every Real that exists.
class Gradients {
 public:
  Gradients(std::span<const Real> outputs, std::span<const float> weights);

  [[nodiscard]] Expected by(const Real& x) const { return by_id_.at(x.id_); }

 private:
  std::vector<Expected> by_id_;
};

/// Frees the record of all computations. No Real from before may be used again.
void forget_history();

}  // namespace reference
