"""Names for the types in signatures."""

from os import PathLike
from typing import Any, Literal, Protocol, TypeAlias


class SupportsBuffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class SupportsDLPack(Protocol):
    def __dlpack__(self, *, stream: Any = None) -> Any: ...  # noqa: ANN401


Array: TypeAlias = SupportsBuffer | SupportsDLPack
Path: TypeAlias = str | PathLike[str]
ReduceOp: TypeAlias = Literal["sum", "product", "min", "max", "average"]
Role: TypeAlias = Literal["worker", "server", "evaluator"]

# These three also take other libraries' objects, which have no type in common.
DType: TypeAlias = str | Any  # "float32", numpy.float32, torch.float32
Device: TypeAlias = str | Any  # "cpu", "cuda:1", torch.device
Stream: TypeAlias = int | Any  # a cudaStream_t, or PyTorch's or CuPy's stream
