"""Tensor, and the ways between it and other libraries' arrays."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from numbers import Real
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, TypeVar

import numpy as np

from gradwire import _native
from gradwire._arrays import DLPACK_GPUS
from gradwire._errors import InvalidArgument
from gradwire._native import TensorHandle
from gradwire._types import Array, Device, DType

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


TensorLike: TypeAlias = "Tensor | Array | ArrayLike"
Shape: TypeAlias = int | Sequence[int]
Index: TypeAlias = int | slice | EllipsisType | None
AnyTensor = TypeVar("AnyTensor", bound="Tensor")

_NO_STREAM = -1  # a DLPack consumer that orders its work itself
_WIDENED = {"b1": "u1", "i2": "i4", "u2": "i4", "f2": "f4"}


class Tensor:
    """An array of numbers, and the record of how it was computed.

    Arithmetic is in float32; int8, uint8, integers of 32 and 64 bits, and float64 hold labels and raw data.
    Operators broadcast as NumPy's do, and comparisons give 0 or 1. Wherever a Tensor is taken, so is another
    library's array or a list: it is read in place if `from_dlpack` can and floats are float32, else copied.
    An array on a GPU must be dense and row-major.
    """

    __slots__ = ("__weakref__", "_handle")
    __array_ufunc__ = None  # or NumPy would compute `array * tensor` itself, without a gradient

    def __init__(
        self,
        data: TensorLike,
        dtype: DType | None = None,
        *,
        device: Device | None = None,
        requires_grad: bool = False,
    ) -> None:
        """A copy of `data`, without history. An array's floats become float32 unless `dtype` is given.

        `device` is "cpu" or "cuda:N". The default is the CPU, and in a loss the Trainer's device.
        """
        source = handle_of(data, keep_float64=dtype is not None).detach()
        copy = _native.ops["clone"](source if dtype is None else source.cast(dtype))
        self._handle: TensorHandle = copy.to(device)
        if requires_grad:
            self.requires_grad = True

    @classmethod
    def _of(cls: type[AnyTensor], handle: TensorHandle) -> AnyTensor:
        tensor = object.__new__(cls)
        tensor._handle = handle
        return tensor

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent along each axis, of which there are at most 8."""
        return self._handle.shape()

    @property
    def dtype(self) -> str:
        """NumPy's name for the elements' type, such as "float32"."""
        return self._handle.dtype()

    @property
    def device(self) -> str:
        """Where the elements are: "cpu" or "cuda:N"."""
        return self._handle.device()

    @property
    def requires_grad(self) -> bool:
        """Whether `backward` computes a gradient for this tensor, or for one that it was computed from."""
        return self._handle.requires_grad()

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        self._handle.set_requires_grad(required)

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients since `clear_grad`, if there were any."""
        gradient = self._handle.grad()
        return None if gradient is None else Tensor._of(gradient)

    def backward(self) -> None:
        """Adds this one element's gradient to the `grad` of all that asked for one, and frees the history."""
        self._handle.backward()

    def clear_grad(self) -> None:
        """Makes `grad` None."""
        self._handle.clear_grad()

    def detach(self) -> Tensor:
        """The same elements without their history."""
        return Tensor._of(self._handle.detach())

    def clone(self) -> Tensor:
        """A row-major copy. Gradients pass through."""
        return apply("clone", self._handle)

    def contiguous(self) -> Tensor:
        """The same elements, copied if they are not row-major, as after a convolution."""
        return apply("contiguous", self._handle)

    def to(self, device: Device) -> Tensor:
        """The same elements, copied if they are on another device. Gradients pass through."""
        return Tensor._of(self._handle.to(device))

    def cast(self, dtype: DType) -> Tensor:
        """The elements in another dtype. Fractions are cut off, and an integer that does not fit raises."""
        return Tensor._of(self._handle.cast(dtype))

    def numpy(self) -> NDArray[Any]:
        """The elements themselves. The tensor must be on the CPU, and need no gradient: see `detach`."""
        if self.device != "cpu":
            raise InvalidArgument(f"numpy: the tensor is on {self.device}; call to('cpu') first")
        if self.requires_grad:
            raise InvalidArgument("numpy: no gradient would flow through the array; call detach() first")
        return np.asarray(self._handle.memory())

    def item(self) -> float:
        """The only element. It is an int if the dtype is an integer's."""
        values = self._values()
        if values.size != 1:
            raise InvalidArgument(f"item: a tensor of shape {self.shape} is not one element")
        number: float = values.item()
        return number

    def tolist(self) -> Any:  # noqa: ANN401
        """A copy of the elements, as nested lists."""
        return self._values().tolist()

    def sum(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        """The sum of all elements, or along one axis."""
        return self._reduce("sum", axis, keepdims)

    def mean(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        """The mean of all elements, or along one axis."""
        return self._reduce("mean", axis, keepdims)

    def argmax(self, axis: int = -1, *, keepdims: bool = False) -> Tensor:
        """The int64 position of the first largest element along an axis."""
        return apply("argmax", self._handle, axis, keepdims)

    def reshape(self, shape: Shape, *more: int) -> Tensor:
        """The same elements in another shape, in which one extent may be -1. It may share memory."""
        return apply("reshape", self._handle, (*_extents(shape), *more))

    def flatten(self, first_axis: int = 0) -> Tensor:
        """Merges `first_axis` and all later axes. As in NumPy, and unlike in C++, by default that is all."""
        return apply("flatten", self._handle, first_axis)

    def transpose(self, axis_a: int = -2, axis_b: int = -1) -> Tensor:
        """A copy with two axes swapped."""
        return apply("transpose", self._handle, axis_a, axis_b)

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Tensor:
        """Takes integers, slices without a step, `None` and `...`. For an array of indices, see `gather`."""
        extents, part, axis = self.shape, self, 0
        shape: list[int] = []
        for index in _spelled_out(key if isinstance(key, tuple) else (key,), len(extents)):
            if index is None:
                shape.append(1)
                continue
            positions = _positions(index, extents[axis])
            if len(positions) < extents[axis]:
                part = apply("slice", part._handle, axis, positions.start, positions.start + len(positions))
            if isinstance(index, slice):
                shape.append(len(positions))
            axis += 1
        return part if part.shape == tuple(shape) else part.reshape(shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __add__(self, other: TensorLike) -> Tensor:
        return apply("add", self._handle, operand_of(other))

    def __radd__(self, other: TensorLike) -> Tensor:
        return apply("add", operand_of(other), self._handle)

    def __sub__(self, other: TensorLike) -> Tensor:
        return apply("subtract", self._handle, operand_of(other))

    def __rsub__(self, other: TensorLike) -> Tensor:
        return apply("subtract", operand_of(other), self._handle)

    def __mul__(self, other: TensorLike) -> Tensor:
        return apply("multiply", self._handle, operand_of(other))

    def __rmul__(self, other: TensorLike) -> Tensor:
        return apply("multiply", operand_of(other), self._handle)

    def __truediv__(self, other: TensorLike) -> Tensor:
        return apply("divide", self._handle, operand_of(other))

    def __rtruediv__(self, other: TensorLike) -> Tensor:
        return apply("divide", operand_of(other), self._handle)

    def __matmul__(self, other: TensorLike) -> Tensor:
        return apply("matmul", self._handle, handle_of(other))

    def __rmatmul__(self, other: TensorLike) -> Tensor:
        return apply("matmul", handle_of(other), self._handle)

    def __pow__(self, exponent: float) -> Tensor:
        return apply("pow", self._handle, constant("pow", exponent))

    def __neg__(self) -> Tensor:
        return apply("negative", self._handle)

    def __abs__(self) -> Tensor:
        return apply("abs", self._handle)

    def __lt__(self, other: TensorLike) -> Tensor:
        return apply("less", self._handle, operand_of(other))

    def __le__(self, other: TensorLike) -> Tensor:
        return apply("less_equal", self._handle, operand_of(other))

    def __gt__(self, other: TensorLike) -> Tensor:
        return apply("greater", self._handle, operand_of(other))

    def __ge__(self, other: TensorLike) -> Tensor:
        return apply("greater_equal", self._handle, operand_of(other))

    def __eq__(self, other: TensorLike) -> Tensor:  # type: ignore[override]
        if not (isinstance(other, Real | list | tuple) or hasattr(other, "__array__")):
            return NotImplemented
        return apply("equal", self._handle, operand_of(other))

    def __ne__(self, other: TensorLike) -> Tensor:  # type: ignore[override]
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else 1 - equal

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __repr__(self) -> str:
        start = f"{type(self).__name__}("
        details = [np.array2string(self._values(), separator=", ", prefix=start)]
        if self.dtype != "float32":
            details.append(f"dtype={self.dtype!r}")
        if self.device != "cpu":
            details.append(f"device={self.device!r}")
        if self.requires_grad:
            details.append("requires_grad=True")
        return f"{start}{', '.join(details)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self._values(), self.device, self.requires_grad)

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> NDArray[Any]:
        values = self.numpy()
        result = values.astype(values.dtype if dtype is None else dtype, copy=bool(copy))
        if copy is False and result is not values:
            raise ValueError(f"a tensor of {self.dtype} cannot become {result.dtype} without a copy")
        return result

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:  # noqa: ANN401
        if self.requires_grad:
            raise BufferError("no gradient would flow through another library's array; call detach() first")
        handle = (self.clone() if copy else self)._handle
        if self.device != "cpu":
            handle.hand_over(None if stream == _NO_STREAM else stream)
        return handle.memory().__dlpack__(max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._handle.memory().__dlpack_device__()

    def _values(self) -> NDArray[Any]:
        return np.asarray(self._handle.detach().to("cpu").memory())

    def _reduce(self, op: str, axis: int | None, keepdims: bool) -> Tensor:
        result = apply(op, self._handle, axis, keepdims)
        return result.reshape([1] * len(self.shape)) if keepdims and axis is None else result


class Parameter(Tensor):
    """A tensor that a Trainer trains, if it is an attribute of a Module."""

    __slots__ = ()

    def __init__(self, initial: TensorLike) -> None:
        """It starts as a float32 copy of `initial`."""
        super().__init__(initial, "float32", requires_grad=True)

    def _refuse_change(self, _: TensorLike) -> NoReturn:
        """Python would bind the name to a new tensor, which nothing trains."""
        raise InvalidArgument("no operator changes a Parameter in place. Write to p.detach().numpy() instead")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __imatmul__ = _refuse_change


class Buffer(Tensor):
    """A tensor that is saved with a Module's parameters but has no gradient, such as a running mean."""

    __slots__ = ()

    def __init__(self, initial: TensorLike, dtype: DType | None = None) -> None:
        """It starts as a copy of `initial`."""
        super().__init__(initial, dtype)

    def _refuse_change(self, _: TensorLike) -> NoReturn:
        """Python would bind the name to a new tensor, which nothing saves."""
        raise InvalidArgument("no operator changes a Buffer in place. Write to b.numpy() instead")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __imatmul__ = _refuse_change


def from_dlpack(array: Array) -> Tensor:
    """An array with DLPack or the buffer protocol as a tensor, on any device and without a copy.

    It must be dense, row-major and of a Tensor's dtypes. No op writes to it, and the tensor keeps it alive.
    """
    return Tensor._of(_native.borrow(array, "from_dlpack"))


def zeros(shape: Shape, dtype: DType = "float32", *, device: Device | None = None) -> Tensor:
    """A tensor of zeros. The default device is the CPU, and in a loss the Trainer's."""
    return Tensor._of(_native.zeros(_extents(shape), dtype, device))


def full(shape: Shape, value: float, *, device: Device | None = None) -> Tensor:
    """A float32 tensor with one value throughout."""
    return Tensor._of(_native.full(_extents(shape), constant("full", value), device))


def uniform(shape: Shape, low: float = 0, high: float = 1, *, device: Device | None = None) -> Tensor:
    """Random values; see `set_seed`. In a loss or a dataset they follow from the seed, step and sample."""
    return Tensor._of(
        _native.uniform(_extents(shape), constant("uniform", low), constant("uniform", high), device)
    )


def normal(shape: Shape, mean: float = 0, deviation: float = 1, *, device: Device | None = None) -> Tensor:
    """Random values of a normal distribution, drawn as `uniform` draws its own."""
    return Tensor._of(
        _native.normal(_extents(shape), constant("normal", mean), constant("normal", deviation), device)
    )


def apply(op: str, *arguments: object) -> Tensor:
    return Tensor._of(_native.ops[op](*arguments))


def constant(op: str, number: float) -> float:
    """A tensor of one element passes for a number, but would lose its gradient."""
    if getattr(number, "requires_grad", False):
        raise InvalidArgument(f"{op}: no gradient flows to an argument that is a number; call item() first")
    return number


def handle_of(data: Any, *, keep_float64: bool = False) -> TensorHandle:  # noqa: ANN401
    """Of a Tensor, or of other data: in place if that can be, and otherwise of a copy."""
    if isinstance(data, Tensor):
        return data._handle
    if hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] in DLPACK_GPUS:
        handle = _native.borrow(data, "Tensor")
        return handle.cast("float32") if handle.dtype() == "float64" and not keep_float64 else handle
    array = host_array(data)
    if array.dtype.kind not in "biuf":
        raise InvalidArgument(
            f"a Tensor holds real numbers, and this {type(data).__name__} has {array.dtype}"
        )
    code = f"{array.dtype.kind}{array.itemsize}"
    dtype = "f4" if array.dtype.kind == "f" and not keep_float64 else _WIDENED.get(code, code)
    return _native.borrow(np.require(array, dtype, ["C", "A"]), "Tensor")


def host_array(data: Any) -> NDArray[Any]:  # noqa: ANN401
    if type(data).__name__ == "MaskedArray":
        raise InvalidArgument("the array's mask would be ignored. Pass a.data or a.filled()")
    has_only_dlpack = not hasattr(data, "__array__") and hasattr(data, "__dlpack__")
    return np.from_dlpack(data) if has_only_dlpack else np.asarray(data)


def operand_of(value: TensorLike) -> TensorHandle | float:
    if isinstance(value, Tensor):
        return value._handle
    return float(value) if isinstance(value, Real) else handle_of(value)


def _extents(shape: Shape) -> Sequence[int]:
    return shape if isinstance(shape, Sequence) else (shape,)


def _spelled_out(key: tuple[Index, ...], axes: int) -> list[Any]:
    """With a whole slice for each axis that `key` passes over."""
    dots = [place for place, index in enumerate(key) if index is ...]
    passed_over = axes - sum(index is not None and index is not ... for index in key)
    if passed_over < 0 or len(dots) > 1:
        raise IndexError(f"too many indices for a tensor with {axes} axes")
    place = dots[0] if dots else len(key)
    return [*key[:place], *[slice(None)] * passed_over, *key[place + 1 :]]


def _positions(index: int | slice, extent: int) -> range:
    if isinstance(index, slice) and index.step in (None, 1):
        return range(extent)[index]
    if isinstance(index, bool) or not isinstance(index, int | np.integer):
        raise InvalidArgument(
            f"a Tensor's index is an integer, a slice without a step, None or ..., not {index!r}"
        )
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is out of range for an axis of {extent}")
    position = operator.index(index) % extent
    return range(position, position + 1)


def _restore(kind: type[AnyTensor], values: NDArray[Any], device: str, requires_grad: bool) -> AnyTensor:
    return kind._of(Tensor(values, values.dtype, device=device, requires_grad=requires_grad)._handle)
