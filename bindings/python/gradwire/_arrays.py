"""The ways of NumPy, PyTorch and CuPy, for native/arrays.cpp. It imports none of them."""

import operator
import sys
import weakref
from typing import Any

from gradwire._errors import InvalidArgument

# ruff: noqa: ANN401

DLPACK_GPUS = (2, 13)  # CUDA's own memory, and its managed memory
_DLPACK_DEFAULT_STREAM = 1
_INT64_LIMIT = 2**63


def _is(value: object, library: str, type_name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), type_name, ()))


def capsule_of(array: Any, writes: bool, stream: int, what: str) -> object:
    """A DLPack capsule with the array's own memory, which on a GPU is ready on `stream`."""
    if not hasattr(array, "__dlpack__"):
        raise InvalidArgument(
            f"{what}: {type(array).__name__} is not an array. Pass one with the buffer protocol or DLPack, "
            "such as NumPy's or PyTorch's"
        )
    try:
        if _is(array, "torch", "Tensor"):
            array = _plain_tensor(array, writes)
        on_gpu = array.__dlpack_device__()[0] in DLPACK_GPUS
        options = {"stream": stream or _DLPACK_DEFAULT_STREAM} if on_gpu else {}
        try:
            return array.__dlpack__(max_version=(1, 0), copy=False, **options)
        except TypeError:  # as DLPack prescribes, for libraries from before its version 1
            return array.__dlpack__(**options)
    except Exception as error:
        raise InvalidArgument(
            f"{what}: this {type(array).__name__} cannot be used in place: {error}"
        ) from error


def _plain_tensor(tensor: Any, writes: bool) -> Any:
    """Refuses what DLPack cannot say of a tensor."""
    if tensor.requires_grad:
        if writes:
            raise BufferError("it requires grad, and autograd would not see the change. Pass tensor.detach()")
        tensor = tensor.detach()
    if tensor.is_neg():
        raise BufferError("its memory holds the negated values. Pass tensor.resolve_neg()")
    end = tensor.storage_offset() * tensor.itemsize + tensor.nbytes
    if tensor.is_contiguous() and tensor.nbytes and tensor.untyped_storage().nbytes() < end:
        raise BufferError("its storage has been freed or shrunk")
    return tensor


def is_bfloat16(array: Any) -> bool:
    """Whether NumPy holds it in ml_dtypes' type, which neither protocol carries."""
    return _is(array, "numpy", "ndarray") and array.dtype.name == "bfloat16" and array.dtype.isnative


def pin(array: Any) -> object:
    """While the result lives, the array's memory stays where it is, if its library can promise that."""
    if _is(array, "torch", "Tensor"):
        alias = array.detach()  # it keeps the storage, even if the tensor is given another
        if alias.is_cpu:  # a storage that NumPy has seen cannot be resized
            (alias.view(sys.modules["torch"].int16) if alias.itemsize == 2 else alias).numpy()
        return alias
    owner: Any = array.obj if isinstance(array, memoryview) else array
    if not _is(owner, "numpy", "ndarray"):
        return None
    while _is(owner.base, "numpy", "ndarray"):
        owner = owner.base
    return weakref.ref(owner)  # unlike a strong reference, it also stops resize(refcheck=False)


def dtype_name(dtype: Any) -> str:
    return dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


def stream_handle(stream: Any, what: str) -> int:
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or not 0 <= handle < _INT64_LIMIT:
        raise InvalidArgument(f"{what}: {stream!r} is neither a CUDA stream nor the handle of one")
    return handle


def sizes(values: Any, what: str) -> list[int]:
    try:
        integers = [operator.index(value) for value in values]
        if all(0 <= integer < _INT64_LIMIT for integer in integers):
            return integers
    except TypeError:
        pass
    raise InvalidArgument(f"{what} must be a sequence of integers from 0 to 2**63 - 1, not {values!r}")
