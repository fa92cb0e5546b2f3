// The ops, as one table from names to functions. gradwire/_ops.py gives them signatures and defaults.

#include <algorithm>
#include <array>
#include <optional>
#include <variant>

#include <gradwire/binding/fused_ops.hpp>
#include <gradwire/ops.hpp>

#include "interpreter.hpp"
#include "module.hpp"
#include "tensor.hpp"

namespace gradwire::python {
namespace {

using In = const Tensor&;
using OptionalIn = const std::optional<Tensor>&;
using TensorOrNumber = const std::variant<Tensor, double>&;
using Pair = std::array<int, 2>;

Operand operand_of(TensorOrNumber value) {
  return std::visit([](const auto& held) { return Operand(held); }, value);
}

Tensor or_none(OptionalIn tensor) { return tensor.value_or(Tensor{}); }
Size2d size_2d(Pair pair) { return {pair[0], pair[1]}; }
KeepAxis keep_if(bool keep) { return keep ? KeepAxis::yes : KeepAxis::no; }

class Table {
 public:
  template <class... Args>
  void add(const char* name, Tensor (*op)(Args...)) {
    add_as<Args...>(name, op);
  }

  void add_binary(const char* name, Tensor (*op)(const Operand&, const Operand&)) {
    add_as<TensorOrNumber, TensorOrNumber>(
        name, [op](TensorOrNumber a, TensorOrNumber b) { return op(operand_of(a), operand_of(b)); });
  }

  void add_reduction(const char* name, Tensor (*whole)(In), Tensor (*along)(In, int, KeepAxis)) {
    add_as<In, std::optional<int>, bool>(name, [=](In x, std::optional<int> axis, bool keep) {
      return axis ? along(x, *axis, keep_if(keep)) : whole(x);
    });
  }

  void add_linear(const char* name, Tensor (*op)(In, In, In)) {
    add_as<In, In, OptionalIn>(
        name, [op](In x, In weight, OptionalIn bias) { return op(x, weight, or_none(bias)); });
  }

  void add_convolution(const char* name, Tensor (*op)(In, In, In, const ConvOptions&)) {
    add_as<In, In, OptionalIn, Pair, Pair>(
        name, [op](In x, In weight, OptionalIn bias, Pair stride, Pair padding) {
          return op(x, weight, or_none(bias), {size_2d(stride), size_2d(padding)});
        });
  }

  void add_pooling(const char* name, Tensor (*op)(In, Size2d, const PoolOptions&)) {
    add_as<In, Pair, Pair, Pair>(name, [op](In x, Pair window, Pair stride, Pair padding) {
      return op(x, size_2d(window), {size_2d(stride), size_2d(padding)});
    });
  }

  void add_loss(const char* name, Tensor (*op)(In, In, const LossOptions&)) {
    using Label = std::optional<std::int64_t>;
    add_as<In, In, int, Label>(name, [op](In x, In target, int reduction, Label ignore_index) {
      return op(x, target, {static_cast<Reduction>(reduction), ignore_index});
    });
  }

  void add_batch_norm(const char* name,
                      Tensor (*op)(In, const RunningStatistics&, In, In, const BatchNormOptions&)) {
    add_as<In, OptionalIn, OptionalIn, OptionalIn, OptionalIn, OptionalIn, float, float>(
        name, [op](In x, OptionalIn mean, OptionalIn variance, OptionalIn batches, OptionalIn weight,
                   OptionalIn bias, float momentum, float eps) {
          return op(x, {or_none(mean), or_none(variance), or_none(batches)}, or_none(weight), or_none(bias),
                    {momentum, eps});
        });
  }

  py::dict ops;

 private:
  template <class... Args, class Op>
  void add_as(const char* name, Op op) {
    ops[name] = py::cpp_function([op](Args... args) { return without_gil([&] { return op(args...); }); },
                                 py::name(name));
  }
};

void add_element_wise(Table& table) {
  table.add_binary("add", operator+);
  table.add_binary("subtract", operator-);
  table.add_binary("multiply", operator*);
  table.add_binary("divide", operator/);
  table.add_binary("maximum", maximum);
  table.add_binary("minimum", minimum);
  table.add_binary("less", operator<);
  table.add_binary("less_equal", operator<=);
  table.add_binary("greater", operator>);
  table.add_binary("greater_equal", operator>=);
  table.add_binary("equal", equal);
  table.add(
      "where", +[](In condition, TensorOrNumber a, TensorOrNumber b) {
        return where(condition, operand_of(a), operand_of(b));
      });
  table.add(
      "negative", +[](In x) { return -x; });
  table.add("abs", abs);
  table.add("exp", exp);
  table.add("log", log);
  table.add("sqrt", sqrt);
  table.add("square", square);
  table.add("pow", pow);
  table.add("clamp", clamp);
  table.add("relu", relu);
  table.add("leaky_relu", leaky_relu);
  table.add("sigmoid", sigmoid);
  table.add("tanh", tanh);
  table.add(
      "gelu", +[](In x, bool tanh) { return gelu(x, tanh ? GeluForm::tanh : GeluForm::exact); });
  table.add("dropout", dropout);
}

void add_along_axes(Table& table) {
  table.add_reduction("sum", sum, sum);
  table.add_reduction("mean", mean, mean);
  table.add(
      "argmax", +[](In x, int axis, bool keep) { return argmax(x, axis, keep_if(keep)); });
  table.add("softmax", softmax);
  table.add("log_softmax", log_softmax);
  table.add(
      "reshape", +[](In x, const Extents& shape) { return reshape(x, Shape(shape)); });
  table.add("flatten", flatten);
  table.add("transpose", transpose);
  table.add("slice", slice);
  table.add("cat", cat);
  table.add("gather", gather);
  table.add("embedding", embedding);
  table.add(
      "clone", +[](In x) { return x.clone(); });
  table.add(
      "contiguous", +[](In x) { return x.contiguous(); });
}

void add_layers_and_losses(Table& table) {
  table.add("matmul", matmul);
  table.add("pairwise_dots", pairwise_dots);
  table.add_linear("linear", linear);
  table.add_linear("linear_relu", linear_relu);
  table.add_convolution("conv2d", conv2d);
  table.add_convolution("conv2d_relu", conv2d_relu);
  table.add_convolution("conv2d_relu_pool", conv2d_relu_pool);
  table.add_pooling("max_pool2d", max_pool2d);
  table.add_pooling("avg_pool2d", avg_pool2d);
  table.add(
      "layer_norm", +[](In x, OptionalIn weight, OptionalIn bias, float eps) {
        return layer_norm(x, or_none(weight), or_none(bias), eps);
      });
  table.add_batch_norm("batch_norm", batch_norm);
  table.add_batch_norm("batch_norm_relu", [](In x, const RunningStatistics& running, In weight, In bias,
                                             const BatchNormOptions& options) {
    return batch_norm_relu(x, running, weight, bias, options);
  });
  table.add(
      "causal_attention",
      +[](In qkv, int heads, float dropout) { return causal_attention(qkv, heads, {dropout}); });
  table.add_loss("cross_entropy", cross_entropy);
  table.add_loss("binary_cross_entropy_with_logits", binary_cross_entropy_with_logits);
  table.add_loss("mse_loss", mse_loss);
  table.add_loss("accuracy", accuracy);
}

Tensor apply_custom(std::string_view name, const std::vector<Tensor>& inputs, const py::function& forward,
                    py::function backward) {
  const auto list_of = [](std::span<const Tensor> tensors) {
    return std::vector(tensors.begin(), tensors.end());
  };
  return custom_op(
      name, inputs,
      [&](std::span<const Tensor> arguments) { return forward(list_of(arguments)).cast<Tensor>(); },
      [list_of, backward = share(std::move(backward))](std::span<const Tensor> arguments, In y, In dy) {
        return with_gil([&] {
          std::vector<Tensor> gradients;
          for (const py::handle gradient : (*backward)(list_of(arguments), y, dy))
            gradients.push_back(gradient.is_none() ? Tensor{} : gradient.cast<Tensor>());
          return gradients;
        });
      });
}

Tensor apply_twice(py::function function) {
  return recompute([function = share(std::move(function))] {
    return with_gil([&] { return (*function)().cast<Tensor>(); });
  });
}

}  // namespace

void bind_ops(py::module_& module) {
  Table table;
  add_element_wise(table);
  add_along_axes(table);
  add_layers_and_losses(table);
  module.attr("ops") = table.ops;
  module.def("custom_op", apply_custom);
  module.def("recompute", apply_twice);
}

}  // namespace gradwire::python
