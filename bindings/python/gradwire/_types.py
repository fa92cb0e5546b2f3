"""Names for the signatures of the native module."""

from typing import Any, Literal, Protocol, TypeAlias


class SupportsBuffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class SupportsDLPack(Protocol):
    def __dlpack__(self, *, stream: Any = None) -> Any: ...  # noqa: ANN401


Array: TypeAlias = SupportsBuffer | SupportsDLPack
ReduceOp: TypeAlias = Literal["sum", "product", "min", "max", "average"]
