"""Modules with the parameter names, layouts and first distributions of their namesakes in PyTorch."""

import math
from collections.abc import Callable, Iterable, Iterator

from gradwire import _ops
from gradwire._context import is_training, training_mode
from gradwire._errors import InvalidArgument
from gradwire._module import Module
from gradwire._ops import GeluForm, Size2d, layer_operands, pair
from gradwire._tensor import (
    Buffer,
    Parameter,
    Tensor,
    TensorLike,
    apply,
    full,
    handle_of,
    normal,
    uniform,
    zeros,
)


class Linear(Module):
    """`linear` with a weight [outputs, inputs] and a bias [outputs]."""

    def __init__(self, inputs: int, outputs: int, *, bias: bool = True) -> None:
        self.weight, self.bias = _first_weights("Linear", (outputs, inputs), bias)

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.linear(x, self.weight, self.bias)


class Conv2d(Module):
    """`conv2d` with a weight [outputs, inputs, height, width] and a bias [outputs]."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        window: Size2d,
        stride: Size2d = 1,
        padding: Size2d = 0,
        *,
        bias: bool = True,
    ) -> None:
        self.weight, self.bias = _first_weights("Conv2d", (outputs, inputs, *pair(window)), bias)
        self.stride = stride
        self.padding = padding

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.conv2d(x, self.weight, self.bias, self.stride, self.padding)


class BatchNorm(Module):
    """BatchNorm1d and BatchNorm2d in one. While its weight is frozen, it keeps to its running statistics."""

    def __init__(self, channels: int, *, momentum: float = 0.1, eps: float = 1e-5) -> None:
        self.weight, self.bias = _ones_and_zeros("BatchNorm", channels)
        self.running_mean = Buffer(zeros(channels))
        self.running_var = Buffer(full(channels, 1))
        self.num_batches_tracked = Buffer(zeros((), "int64"))
        self.momentum = momentum
        self.eps = eps

    def forward(self, x: TensorLike) -> Tensor:
        return self._apply("batch_norm", x)

    def _apply(self, op: str, x: TensorLike) -> Tensor:
        tensors = x, self.running_mean, self.running_var, self.num_batches_tracked, self.weight, self.bias
        with training_mode(is_training() and self.weight.requires_grad):
            return apply(op, *map(handle_of, tensors), self.momentum, self.eps)


class LayerNorm(Module):
    """`layer_norm` with a weight and a bias [width]."""

    def __init__(self, width: int, *, eps: float = 1e-5) -> None:
        self.weight, self.bias = _ones_and_zeros("LayerNorm", width)
        self.eps = eps

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.layer_norm(x, self.weight, self.bias, eps=self.eps)


class Embedding(Module):
    """`embedding` with a normally distributed weight [rows, width], which a `linear` may share."""

    def __init__(self, rows: int, width: int, *, deviation: float = 1) -> None:
        _require_positive("Embedding", (rows, width))
        self.weight = Parameter(normal((rows, width), 0, deviation))

    def forward(self, indices: TensorLike) -> Tensor:
        return _ops.embedding(indices, self.weight)


class _Pool2d(Module):
    def __init__(self, window: Size2d, stride: Size2d | None = None, padding: Size2d = 0) -> None:
        self.window = window
        self.stride = stride or window
        self.padding = padding


class MaxPool2d(_Pool2d):
    """`max_pool2d` as a layer."""

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.max_pool2d(x, self.window, self.stride, self.padding)


class AvgPool2d(_Pool2d):
    """`avg_pool2d` as a layer."""

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.avg_pool2d(x, self.window, self.stride, self.padding)


class Dropout(Module):
    """`dropout` as a layer."""

    def __init__(self, probability: float) -> None:
        self.probability = probability

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.dropout(x, self.probability)


class ReLU(Module):
    """`relu` as a layer."""

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.relu(x)


class GELU(Module):
    """`gelu` as a layer."""

    def __init__(self, form: GeluForm = "exact") -> None:
        self.form = form

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.gelu(x, self.form)


class Sigmoid(Module):
    """`sigmoid` as a layer."""

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.sigmoid(x)


class Tanh(Module):
    """`tanh` as a layer."""

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.tanh(x)


class Flatten(Module):
    """Merges all axes but the first."""

    def forward(self, x: TensorLike) -> Tensor:
        return apply("flatten", handle_of(x), 1)


class Sequential(Module):
    """Modules or functions applied in order, and named "0", "1" and so on.

    These run as one kernel each: Linear, Conv2d or BatchNorm, and ReLU; Conv2d, ReLU and MaxPool2d(2).
    """

    def __init__(self, *layers: Callable[[Tensor], Tensor]) -> None:
        for layer in layers:
            if not callable(layer):
                raise InvalidArgument(
                    f"Sequential: it takes layers one by one, and got {type(layer).__name__}"
                )
        self._layers = layers

    def forward(self, x: TensorLike) -> Tensor:
        y = x if isinstance(x, Tensor) else Tensor._of(handle_of(x))
        done = 0
        while done < len(self._layers):
            y, count = _apply_next(y, *self._layers[done : done + 3])
            done += count
        return y

    def __getitem__(self, index: int) -> Callable[[Tensor], Tensor]:
        return self._layers[index]

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Callable[[Tensor], Tensor]]:
        return iter(self._layers)

    def _members(self) -> Iterable[tuple[object, object]]:
        return [*enumerate(self._layers), *(item for item in super()._members() if item[0] != "_layers")]


def _apply_next(
    x: Tensor, first: Callable[[Tensor], Tensor], second: object = None, third: object = None
) -> tuple[Tensor, int]:
    """Applies as many layers as one kernel covers, and counts them. A subclass may compute anything."""
    if type(second) is ReLU and type(first) is Linear:
        return apply("linear_relu", *layer_operands(x, first.weight, first.bias)), 2
    if type(second) is ReLU and type(first) is BatchNorm:
        return first._apply("batch_norm_relu", x), 2
    if type(second) is ReLU and type(first) is Conv2d:
        operands = (*layer_operands(x, first.weight, first.bias), pair(first.stride), pair(first.padding))
        if type(third) is MaxPool2d and _halves(third):
            return apply("conv2d_relu_pool", *operands), 3
        return apply("conv2d_relu", *operands), 2
    return first(x), 1


def _halves(pool: MaxPool2d) -> bool:
    return pair(pool.window) == pair(pool.stride) == (2, 2) and pair(pool.padding) == (0, 0)


def _require_positive(layer: str, shape: tuple[int, ...]) -> None:
    if min(shape) < 1:
        raise InvalidArgument(
            f"{layer}: every size must be at least 1, but the weight would be {list(shape)}"
        )


def _ones_and_zeros(layer: str, width: int) -> tuple[Parameter, Parameter]:
    _require_positive(layer, (width,))
    return Parameter(full(width, 1)), Parameter(zeros(width))


def _first_weights(layer: str, shape: tuple[int, ...], bias: bool) -> tuple[Parameter, Parameter | None]:
    _require_positive(layer, shape)
    bound = 1 / math.sqrt(math.prod(shape[1:]))
    weight = Parameter(uniform(shape, -bound, bound))
    return weight, Parameter(uniform(shape[0], -bound, bound)) if bias else None
