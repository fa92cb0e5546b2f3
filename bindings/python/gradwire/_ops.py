"""Functions of tensors. Each does what PyTorch's of that name does, on float32 unless it says otherwise."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, ParamSpec, TypeAlias

from gradwire import _native
from gradwire._errors import InvalidArgument
from gradwire._native import TensorHandle
from gradwire._tensor import Tensor, TensorLike, apply, constant, handle_of, operand_of

Size2d: TypeAlias = int | tuple[int, int]
Reduction: TypeAlias = Literal["mean", "sum", "none"]
GeluForm: TypeAlias = Literal["exact", "tanh"]
Arguments = ParamSpec("Arguments")

_REDUCTIONS = ("mean", "sum", "none")  # in C++'s order


def maximum(a: TensorLike, b: TensorLike) -> Tensor:
    """The larger of each pair of elements."""
    return apply("maximum", operand_of(a), operand_of(b))


def minimum(a: TensorLike, b: TensorLike) -> Tensor:
    """The smaller of each pair of elements."""
    return apply("minimum", operand_of(a), operand_of(b))


def where(condition: TensorLike, a: TensorLike, b: TensorLike) -> Tensor:
    """`a` where `condition`, of any dtype, is not zero, and `b` elsewhere. All three broadcast."""
    return apply("where", handle_of(condition), operand_of(a), operand_of(b))


def exp(x: TensorLike) -> Tensor:
    """e to the power of each element."""
    return apply("exp", handle_of(x))


def log(x: TensorLike) -> Tensor:
    """The natural logarithm of each element."""
    return apply("log", handle_of(x))


def sqrt(x: TensorLike) -> Tensor:
    """The square root of each element."""
    return apply("sqrt", handle_of(x))


def square(x: TensorLike) -> Tensor:
    """Each element times itself."""
    return apply("square", handle_of(x))


def clamp(x: TensorLike, low: float = -math.inf, high: float = math.inf) -> Tensor:
    """Each element, or the bound that it lies beyond."""
    return apply("clamp", handle_of(x), constant("clamp", low), constant("clamp", high))


def relu(x: TensorLike) -> Tensor:
    """Zero in place of the negative elements."""
    return apply("relu", handle_of(x))


def leaky_relu(x: TensorLike, slope: float = 0.01) -> Tensor:
    """Multiplies the negative elements by `slope`."""
    return apply("leaky_relu", handle_of(x), constant("leaky_relu", slope))


def sigmoid(x: TensorLike) -> Tensor:
    """1 / (1 + exp(-x))."""
    return apply("sigmoid", handle_of(x))


def tanh(x: TensorLike) -> Tensor:
    """The hyperbolic tangent of each element."""
    return apply("tanh", handle_of(x))


def gelu(x: TensorLike, form: GeluForm = "exact") -> Tensor:
    """x times the normal distribution function of x. GPT-2 uses the approximation "tanh"."""
    if form not in ("exact", "tanh"):
        raise InvalidArgument(f"gelu: form is {form!r}, and must be one of ['exact', 'tanh']")
    return apply("gelu", handle_of(x), form == "tanh")


def softmax(x: TensorLike, axis: int = -1) -> Tensor:
    """exp(x), scaled to a sum of 1 along an axis."""
    return apply("softmax", handle_of(x), axis)


def log_softmax(x: TensorLike, axis: int = -1) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return apply("log_softmax", handle_of(x), axis)


def dropout(x: TensorLike, probability: float) -> Tensor:
    """While `is_training()`, zeroes each element with this probability and scales up the rest."""
    return apply("dropout", handle_of(x), constant("dropout", probability))


def cat(parts: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Joins tensors of any one dtype along an axis."""
    return apply("cat", [handle_of(part) for part in parts], axis)


def gather(x: TensorLike, axis: int, index: TensorLike) -> Tensor:
    """For axis 1, result[i, j] = x[i, index[i, j]]. `index` has the extents of `x` on the other axes."""
    return apply("gather", handle_of(x), axis, handle_of(index))


def embedding(indices: TensorLike, weight: TensorLike) -> Tensor:
    """The rows of weight [rows, width] at integer indices of any shape, as [..., width]."""
    return apply("embedding", handle_of(indices), handle_of(weight))


def linear(x: TensorLike, weight: TensorLike, bias: "TensorLike | None" = None) -> Tensor:
    """x [..., inputs] times the transpose of weight [outputs, inputs], plus bias [outputs]."""
    return apply("linear", *layer_operands(x, weight, bias))


def pairwise_dots(x: TensorLike) -> Tensor:
    """The dot products of the pairs in x [samples, n, width], ordered as torch.tril_indices(n, n, -1)."""
    return apply("pairwise_dots", handle_of(x))


def conv2d(
    x: TensorLike,
    weight: TensorLike,
    bias: "TensorLike | None" = None,
    stride: Size2d = 1,
    padding: Size2d = 0,
) -> Tensor:
    """Convolves x [batch, inputs, height, width] with weight [outputs, inputs, height, width]."""
    return apply("conv2d", *layer_operands(x, weight, bias), pair(stride), pair(padding))


def max_pool2d(x: TensorLike, window: Size2d, stride: Size2d | None = None, padding: Size2d = 0) -> Tensor:
    """The maximum of each window of x [batch, channels, height, width]. The default stride is the window."""
    return apply("max_pool2d", handle_of(x), pair(window), pair(stride or 0), pair(padding))


def avg_pool2d(x: TensorLike, window: Size2d, stride: Size2d | None = None, padding: Size2d = 0) -> Tensor:
    """As `max_pool2d`, for the mean, in which padding counts as zeros."""
    return apply("avg_pool2d", handle_of(x), pair(window), pair(stride or 0), pair(padding))


def layer_norm(
    x: TensorLike, weight: "TensorLike | None" = None, bias: "TensorLike | None" = None, *, eps: float = 1e-5
) -> Tensor:
    """Normalises along the last axis, and then applies a weight and a bias of that extent."""
    return apply("layer_norm", handle_of(x), *_optional(weight, bias), constant("layer_norm", eps))


def batch_norm(
    x: TensorLike,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: "TensorLike | None" = None,
    bias: "TensorLike | None" = None,
    *,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel of x [batch, channels] or [batch, channels, height, width].

    While `is_training()` it uses the batch's statistics, and moves the running ones in place. Otherwise it
    uses the running ones, unless both are None.
    """
    for statistic in (running_mean, running_var):
        if not isinstance(statistic, Tensor | None):  # an array may be copied, and the update lost
            raise InvalidArgument(
                f"batch_norm: a running statistic is a Buffer or None, not {type(statistic).__name__}"
            )
    operands = handle_of(x), *_optional(running_mean, running_var, None, weight, bias)
    return apply("batch_norm", *operands, constant("batch_norm", momentum), constant("batch_norm", eps))


def causal_attention(qkv: TensorLike, heads: int, *, dropout: float = 0) -> Tensor:
    """Attention of each position to itself and those before it, in memory that is linear in the length.

    qkv [batch, length, 3 * width] holds each position's query, key and value, of which each is `heads` equal
    parts. The result is [batch, length, width]. `dropout` acts on the weights while `is_training()`.
    """
    return apply("causal_attention", handle_of(qkv), heads, constant("causal_attention", dropout))


def cross_entropy(
    logits: TensorLike, target: TensorLike, *, reduction: Reduction = "mean", ignore_index: int | None = None
) -> Tensor:
    """Of logits [samples, classes], against integer labels [samples] or probabilities [samples, classes].

    Samples whose label is `ignore_index` count as absent. Unlike in PyTorch, by default none does.
    """
    return _loss("cross_entropy", logits, target, reduction, ignore_index)


def binary_cross_entropy_with_logits(
    logits: TensorLike, target: TensorLike, *, reduction: Reduction = "mean"
) -> Tensor:
    """With the sigmoid. `target` has the shape of `logits`, any dtype, and values from 0 to 1."""
    return _loss("binary_cross_entropy_with_logits", logits, target, reduction)


def mse_loss(prediction: TensorLike, target: TensorLike, *, reduction: Reduction = "mean") -> Tensor:
    """Squared error. The shapes must be equal."""
    return _loss("mse_loss", prediction, target, reduction)


def accuracy(logits: TensorLike, target: TensorLike, *, ignore_index: int | None = None) -> Tensor:
    """The share of samples whose largest logit is at their label. It takes what `cross_entropy` takes."""
    return _loss("accuracy", logits, target, "mean", ignore_index)


def recompute(
    function: Callable[Arguments, TensorLike], /, *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Tensor:
    """Returns `function(*args, **kwargs)`, but frees what its ops saved, and calls it again in `backward`.

    It must do the same each time, and gets the same random numbers. Pass as arguments whatever variables
    change before then, as in `x = recompute(block, x)`.
    """
    return Tensor._of(_native.recompute(lambda: handle_of(function(*args, **kwargs))))


def custom_op(
    name: str,
    inputs: Sequence[TensorLike],
    forward: Callable[[list[Tensor]], TensorLike],
    backward: Callable[[list[Tensor], Tensor, Tensor], Sequence["TensorLike | None"]],
) -> Tensor:
    """Applies an op of your own, which may compute with any library. `name` appears in errors.

    `forward(inputs)` returns the output. `backward(inputs, output, output_grad)` returns a gradient for each
    input, where None stands for zeros. Neither may change the tensors that it gets or has returned.
    """

    def run_forward(handles: list[TensorHandle]) -> TensorHandle:
        return handle_of(forward([Tensor._of(handle) for handle in handles]))

    def run_backward(
        handles: list[TensorHandle], y: TensorHandle, dy: TensorHandle
    ) -> list[TensorHandle | None]:
        gradients = backward([Tensor._of(handle) for handle in handles], Tensor._of(y), Tensor._of(dy))
        if not isinstance(gradients, list | tuple):
            raise InvalidArgument(
                f"{name}: its backward function must return a list, with a gradient an input"
            )
        return [None if gradient is None else handle_of(gradient) for gradient in gradients]

    return Tensor._of(_native.custom_op(name, [handle_of(x) for x in inputs], run_forward, run_backward))


def layer_operands(x: TensorLike, weight: TensorLike, bias: "TensorLike | None") -> list[TensorHandle | None]:
    return [handle_of(x), handle_of(weight), *_optional(bias)]


def pair(size: Size2d) -> tuple[int, ...]:
    return tuple(size) if isinstance(size, tuple | list) else (size, size)


def _optional(*operands: "TensorLike | None") -> list[TensorHandle | None]:
    return [None if operand is None else handle_of(operand) for operand in operands]


def _loss(
    op: str, x: TensorLike, target: TensorLike, reduction: Reduction, ignore_index: int | None = None
) -> Tensor:
    if reduction not in _REDUCTIONS:
        raise InvalidArgument(f"{op}: reduction is {reduction!r}, and must be one of {list(_REDUCTIONS)}")
    return apply(op, handle_of(x), handle_of(target), _REDUCTIONS.index(reduction), ignore_index)
