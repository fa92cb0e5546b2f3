"""Modules with the parameter names, layouts and first distributions of their namesakes in PyTorch."""

import math
from collections.abc import Callable, Iterable, Iterator

from gradwire import _ops
from gradwire._errors import InvalidArgument
from gradwire._module import Module
from gradwire._ops import Size2d, layer_operands, pair
from gradwire._tensor import Parameter, Tensor, TensorLike, apply, handle_of, uniform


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

    These run as one kernel each: Linear and ReLU; Conv2d and ReLU; Conv2d, ReLU and MaxPool2d(2).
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
    if type(second) is ReLU and type(first) is Conv2d:
        operands = (*layer_operands(x, first.weight, first.bias), pair(first.stride), pair(first.padding))
        if type(third) is MaxPool2d and _halves(third):
            return apply("conv2d_relu_pool", *operands), 3
        return apply("conv2d_relu", *operands), 2
    return first(x), 1


def _halves(pool: MaxPool2d) -> bool:
    return pair(pool.window) == pair(pool.stride) == (2, 2) and pair(pool.padding) == (0, 0)


def _first_weights(layer: str, shape: tuple[int, ...], bias: bool) -> tuple[Parameter, Parameter | None]:
    if min(shape) < 1:
        raise InvalidArgument(
            f"{layer}: every size must be at least 1, but the weight would be {list(shape)}"
        )
    bound = 1 / math.sqrt(math.prod(shape[1:]))
    weight = Parameter(uniform(shape, -bound, bound))
    return weight, Parameter(uniform(shape[0], -bound, bound)) if bias else None
