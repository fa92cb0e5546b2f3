#include "tensor/reference.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <numbers>

namespace reference {
namespace {

using Position = std::array<std::int64_t, Shape::max_axes>;
using Extents = std::vector<std::int64_t>;

int resolve(const Shape& shape, int axis) { return axis < 0 ? axis + shape.axes() : axis; }

std::int64_t extent(const Array& x, int axis) { return x.shape.begin()[resolve(x.shape, axis)]; }

const Real& at(const Array& x, const Position& position) {
  std::int64_t offset = 0;
  const std::int64_t* index = position.data();
  for (const std::int64_t size : x.shape) offset = offset * size + *index++;
  return x.elements.at(offset);
}

/// The array whose elements are a function of their position.
Array tabulate(const Shape& shape, const std::function<Real(Position)>& element) {
  std::vector<Real> elements;
  Position position{};
  for (std::int64_t left = shape.elements(); left > 0; --left) {
    elements.push_back(element(position));
    for (int axis = shape.axes() - 1; axis >= 0 && ++position[axis] == shape[axis]; --axis)
      position[axis] = 0;
  }
  return {shape, elements};
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.axes() < b.axes()) return broadcast(b, a);
  Shape shape = a;
  for (int axis = -b.axes(); axis < 0; ++axis) shape = b[axis] == 1 ? shape : shape.with(axis, b[axis]);
  return shape;
}

/// The element of `x` that broadcasts to a position in `shape`.
const Real& under(const Array& x, const Shape& shape, const Position& position) {
  Position own{};
  for (int axis = 0; axis < x.shape.axes(); ++axis) {
    own[axis] = extent(x, axis) == 1 ? 0 : position[axis + shape.axes() - x.shape.axes()];
  }
  return at(x, own);
}

Array zip(const Array& a, const Array& b, const std::function<Real(const Real&, const Real&)>& combine) {
  const Shape shape = broadcast(a.shape, b.shape);
  return tabulate(shape, [&](Position p) { return combine(under(a, shape, p), under(b, shape, p)); });
}

Array compare(const Array& a, const Array& b, const std::function<bool(double, double)>& holds) {
  return zip(a, b, [&](const Real& x, const Real& y) { return Real(holds(x.value(), y.value()) ? 1 : 0); });
}

struct Tangent {
  double value;
  double slope;
};

Array map(const Array& x, const std::function<Tangent(double)>& function) {
  Array result = x;
  for (Real& element : result.elements) {
    const Tangent tangent = function(element.value());
    element = Real(tangent.value, element, tangent.slope);
  }
  return result;
}

using Line = std::vector<Real>;

/// Makes one number of each line along an axis.
Array reduce(const Array& x, int axis, KeepAxis keep, const std::function<Real(const Line&)>& combine) {
  axis = resolve(x.shape, axis);
  Array result = tabulate(x.shape.with(axis, 1), [&](Position p) {
    Line line;
    for (p[axis] = 0; p[axis] < extent(x, axis); ++p[axis]) line.push_back(at(x, p));
    return combine(line);
  });
  if (keep == KeepAxis::yes) return result;
  Extents extents(x.shape.begin(), x.shape.end());
  extents.erase(extents.begin() + axis);
  return {Shape(extents), result.elements};
}

Real total(const Line& line) {
  Real result;
  for (const Real& term : line) result.add(term);
  return result;
}

Line::const_iterator first_largest(const Line& line) {
  return std::ranges::max_element(line, {}, &Real::value);
}

/// Calls `visit` for each tap of the window at output position `p` that is not in the padding.
template <class Visit>
void for_taps(const Array& x, const Position& p, Size2d window, Size2d stride, Size2d padding, Visit visit) {
  for (int i = 0; i < window.height; ++i) {
    for (int j = 0; j < window.width; ++j) {
      const std::int64_t row = p[2] * stride.height + i - padding.height;
      const std::int64_t column = p[3] * stride.width + j - padding.width;
      if (row >= 0 && row < extent(x, 2) && column >= 0 && column < extent(x, 3)) visit(i, j, row, column);
    }
  }
}

Shape windows_in(const Shape& x, Size2d window, Size2d stride, Size2d padding) {
  return {x[0], x[1], (x[2] + 2 * padding.height - window.height) / stride.height + 1,
          (x[3] + 2 * padding.width - window.width) / stride.width + 1};
}

Array pool(const Array& x, Size2d window, const PoolOptions& options,
           const std::function<Real(const Line&)>& combine) {
  const Size2d stride = options.stride == 0 ? window : options.stride;
  return tabulate(windows_in(x.shape, window, stride, options.padding), [&](Position p) {
    Line line;
    for_taps(x, p, window, stride, options.padding, [&](int, int, std::int64_t row, std::int64_t column) {
      line.push_back(at(x, {p[0], p[1], row, column}));
    });
    return combine(line);
  });
}

Array combined(const Array& terms, const LossOptions& options) {
  if (options.reduction == gradwire::Reduction::none) return terms;
  return options.reduction == gradwire::Reduction::sum ? sum(terms) : mean(terms);
}

Array combined(const Array& terms, const Array& labels, const LossOptions& options) {
  if (!options.ignore_index) return combined(terms, options);
  const Array counts = 1 - equal(labels, *options.ignore_index);
  const Array kept = where(counts, terms, 0);
  return options.reduction == gradwire::Reduction::mean ? sum(kept) / sum(counts) : combined(kept, options);
}

Array standardise(const Array& x, int axis, double eps) {
  const Array centred = x - mean(x, axis, KeepAxis::yes);
  return centred * pow(mean(square(centred), axis, KeepAxis::yes) + eps, -0.5);
}

/// A number for each channel of `x`, in a shape that broadcasts.
Array by_channel(const Array& values, const Array& x) {
  return x.shape.axes() == 4 ? reshape(values, {-1, 1, 1}) : values;
}

}  // namespace

Array operator+(const Array& a, const Array& b) { return zip(a, b, std::plus{}); }
Array operator-(const Array& a, const Array& b) { return zip(a, b, std::minus{}); }
Array operator*(const Array& a, const Array& b) { return zip(a, b, std::multiplies{}); }
Array operator/(const Array& a, const Array& b) { return zip(a, b, std::divides{}); }
Array operator<(const Array& a, const Array& b) { return compare(a, b, std::less{}); }
Array operator<=(const Array& a, const Array& b) { return compare(a, b, std::less_equal{}); }
Array operator>(const Array& a, const Array& b) { return compare(a, b, std::greater{}); }
Array operator>=(const Array& a, const Array& b) { return compare(a, b, std::greater_equal{}); }
Array equal(const Array& a, const Array& b) { return compare(a, b, std::equal_to{}); }

Array maximum(const Array& a, const Array& b) { return where(equal(a, b), (a + b) / 2, where(a > b, a, b)); }
Array minimum(const Array& a, const Array& b) { return -maximum(-a, -b); }

Array where(const Array& condition, const Array& a, const Array& b) {
  const Shape shape = broadcast(condition.shape, broadcast(a.shape, b.shape));
  return tabulate(
      shape, [&](Position p) { return under(under(condition, shape, p).value() != 0 ? a : b, shape, p); });
}

Array operator-(const Array& x) { return 0 - x; }
Array square(const Array& x) { return x * x; }
Array sqrt(const Array& x) { return pow(x, 0.5); }
Array abs(const Array& x) { return x * ((x > 0) - (x < 0)); }
Array relu(const Array& x) { return leaky_relu(x, 0); }
Array leaky_relu(const Array& x, double slope) { return where(x > 0, x, x * slope); }
Array clamp(const Array& x, double low, double high) { return where(x < low, low, where(x > high, high, x)); }
Array sigmoid(const Array& x) { return 1 / (1 + exp(-x)); }

Array exp(const Array& x) {
  return map(x, [](double v) { return Tangent{std::exp(v), std::exp(v)}; });
}

Array log(const Array& x) {
  return map(x, [](double v) { return Tangent{std::log(v), 1 / v}; });
}

Array tanh(const Array& x) {
  return map(x, [](double v) { return Tangent{std::tanh(v), std::pow(std::cosh(v), -2)}; });
}

Array gelu(const Array& x, GeluForm form) {
  using std::numbers::pi;
  if (form == GeluForm::tanh) return 0.5 * x * (1 + tanh(std::sqrt(2 / pi) * (x + 0.044715 * pow(x, 3))));
  return x * map(x, [](double v) {
           return Tangent{std::erfc(-v / std::numbers::sqrt2) / 2, std::exp(-v * v / 2) / std::sqrt(2 * pi)};
         });
}

Array pow(const Array& x, double exponent) {
  return map(x, [&](double v) {
    return Tangent{std::pow(v, exponent), exponent == 0 ? 0 : exponent * std::pow(v, exponent - 1)};
  });
}

Array sum(const Array& x) { return {{}, {total(x.elements)}}; }
Array sum(const Array& x, int axis, KeepAxis keep) { return reduce(x, axis, keep, total); }
Array mean(const Array& x) { return sum(x) / x.elements.size(); }
Array mean(const Array& x, int axis, KeepAxis keep) { return sum(x, axis, keep) / extent(x, axis); }

Array argmax(const Array& x, int axis, KeepAxis keep) {
  return reduce(x, axis, keep, [](const Line& line) { return Real(first_largest(line) - line.begin()); });
}

Array softmax(const Array& x, int axis) { return exp(log_softmax(x, axis)); }

Array log_softmax(const Array& x, int axis) {
  const Array shifted =
      x - reduce(x, axis, KeepAxis::yes, [](const Line& line) { return Real(first_largest(line)->value()); });
  return shifted - log(sum(exp(shifted), axis, KeepAxis::yes));
}

Array reshape(const Array& x, const Shape& shape) {
  for (int axis = 0; axis < shape.axes(); ++axis) {
    if (shape[axis] == -1)
      return {shape.with(axis, x.shape.elements() / shape.with(axis, 1).elements()), x.elements};
  }
  return {shape, x.elements};
}

Array flatten(const Array& x, int first_axis) {
  const std::int64_t* first = x.shape.begin() + resolve(x.shape, first_axis);
  Extents extents(x.shape.begin(), first);
  extents.push_back(Shape(std::span{first, x.shape.end()}).elements());
  return {Shape(extents), x.elements};
}

Array transpose(const Array& x, int axis_a, int axis_b) {
  return tabulate(x.shape.with(axis_a, x.shape[axis_b]).with(axis_b, x.shape[axis_a]), [&](Position p) {
    std::swap(p[resolve(x.shape, axis_a)], p[resolve(x.shape, axis_b)]);
    return at(x, p);
  });
}

Array slice(const Array& x, int axis, std::int64_t begin, std::int64_t end) {
  return tabulate(x.shape.with(axis, end - begin), [&](Position p) {
    p[resolve(x.shape, axis)] += begin;
    return at(x, p);
  });
}

Array cat(const std::vector<Array>& parts, int axis) {
  axis = resolve(parts[0].shape, axis);
  std::int64_t length = 0;
  for (const Array& part : parts) length += extent(part, axis);
  return tabulate(parts[0].shape.with(axis, length), [&](Position p) {
    auto part = parts.begin();
    for (; p[axis] >= extent(*part, axis); ++part) p[axis] -= extent(*part, axis);
    return at(*part, p);
  });
}

Array gather(const Array& x, int axis, const Array& index) {
  return tabulate(index.shape, [&](Position p) {
    p[resolve(x.shape, axis)] = static_cast<std::int64_t>(at(index, p).value());
    return at(x, p);
  });
}

Array embedding(const Array& indices, const Array& weight) {
  Extents extents(indices.shape.begin(), indices.shape.end());
  extents.push_back(extent(weight, 1));
  return tabulate(Shape(extents), [&](Position p) {
    return at(weight, {static_cast<std::int64_t>(at(indices, p).value()), p[indices.shape.axes()]});
  });
}

Array matmul(const Array& a, const Array& b) { return linear(a, transpose(b)); }

Array linear(const Array& x, const Array& weight, const std::optional<Array>& bias) {
  const int last = x.shape.axes() - 1;
  return tabulate(x.shape.with(last, extent(weight, 0)), [&](Position p) {
    const std::int64_t output = p[last];
    Real result;
    for (p[last] = 0; p[last] < extent(x, last); ++p[last])
      result.add_product(at(x, p), at(weight, {output, p[last]}));
    if (bias) result.add(at(*bias, {output}));
    return result;
  });
}

Array pairwise_dots(const Array& x) {
  std::vector<std::pair<std::int64_t, std::int64_t>> pairs;
  for (std::int64_t i = 0; i < extent(x, 1); ++i) {
    for (std::int64_t j = 0; j < i; ++j) pairs.emplace_back(i, j);
  }
  return tabulate({extent(x, 0), std::ssize(pairs)}, [&](Position p) {
    const auto [i, j] = pairs[p[1]];
    Real result;
    for (std::int64_t k = 0; k < extent(x, 2); ++k)
      result.add_product(at(x, {p[0], i, k}), at(x, {p[0], j, k}));
    return result;
  });
}

Array conv2d(const Array& x, const Array& weight, const std::optional<Array>& bias,
             const ConvOptions& options) {
  const Size2d window(static_cast<int>(extent(weight, 2)), static_cast<int>(extent(weight, 3)));
  const Shape shape = windows_in(x.shape, window, options.stride, options.padding).with(1, extent(weight, 0));
  return tabulate(shape, [&](Position p) {
    Real result;
    for_taps(x, p, window, options.stride, options.padding,
             [&](int i, int j, std::int64_t row, std::int64_t column) {
               for (std::int64_t channel = 0; channel < extent(x, 1); ++channel) {
                 result.add_product(at(x, {p[0], channel, row, column}), at(weight, {p[1], channel, i, j}));
               }
             });
    if (bias) result.add(at(*bias, {p[1]}));
    return result;
  });
}

Array max_pool2d(const Array& x, Size2d window, const PoolOptions& options) {
  return pool(x, window, options, [](const Line& line) { return *first_largest(line); });
}

Array avg_pool2d(const Array& x, Size2d window, const PoolOptions& options) {
  return pool(x, window, options, total) / (window.height * window.width);
}

Array layer_norm(const Array& x, const Array& weight, const Array& bias, double eps) {
  return standardise(x, -1, eps) * weight + bias;
}

Array normalise_batch(const Array& x, const Array& weight, const Array& bias, double eps) {
  const Array channels_first = transpose(x, 0, 1);
  const Array standard = reshape(standardise(flatten(channels_first), 1, eps), channels_first.shape);
  return transpose(standard, 0, 1) * by_channel(weight, x) + by_channel(bias, x);
}

Array normalise_by(const Array& mean, const Array& variance, const Array& x, const Array& weight,
                   const Array& bias) {
  return (x - by_channel(mean, x)) / sqrt(by_channel(variance, x) + 1e-5) * by_channel(weight, x) +
         by_channel(bias, x);
}

Array causal_attention(const Array& qkv, int heads, const Array& factors) {
  const std::int64_t batch = extent(qkv, 0);
  const std::int64_t length = extent(qkv, 1);
  const std::int64_t depth = extent(qkv, 2) / 3 / heads;
  const Array parts = reshape(qkv, {batch, length, 3, heads, depth});
  const Array scores = tabulate({batch, heads, length, length}, [&](Position p) {
    Real dot;
    if (p[3] > p[2]) return Real(-1e6);
    for (std::int64_t i = 0; i < depth; ++i)
      dot.add_product(at(parts, {p[0], p[2], 0, p[1], i}), at(parts, {p[0], p[3], 1, p[1], i}));
    return dot / std::sqrt(depth);
  });
  const Array weights = softmax(scores) * factors;
  const Array mixed = tabulate({batch, length, heads, depth}, [&](Position p) {
    Real result;
    for (std::int64_t key = 0; key <= p[1]; ++key)
      result.add_product(at(weights, {p[0], p[2], p[1], key}), at(parts, {p[0], key, 2, p[2], p[3]}));
    return result;
  });
  return flatten(mixed, 2);
}

Array cross_entropy(const Array& logits, const Array& target, const LossOptions& options) {
  const Array log_p = log_softmax(logits);
  if (target.shape.axes() == 2) return combined(-sum(target * log_p, 1), options);
  const Array labels = reshape(clamp(target, 0, extent(logits, 1) - 1), {extent(target, 0), 1});
  return combined(-sum(gather(log_p, 1, labels), 1), target, options);
}

Array binary_cross_entropy_with_logits(const Array& logits, const Array& target, const LossOptions& options) {
  return combined(log(1 + exp(logits)) - logits * target, options);
}

Array mse_loss(const Array& prediction, const Array& target, const LossOptions& options) {
  return combined(square(prediction - target), options);
}

Array accuracy(const Array& logits, const Array& target, const LossOptions& options) {
  return combined(equal(argmax(logits), target.shape.axes() == 2 ? argmax(target) : target), target, options);
}

}  // namespace reference
