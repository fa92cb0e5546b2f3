"""How ops behave on the calling thread. Other threads have settings of their own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Literal

from gradwire import _native
from gradwire._errors import InvalidArgument
from gradwire._types import Device


@contextmanager
def no_grad() -> Iterator[None]:
    """Inside this `with` block or decorated function, ops record no history."""
    with closing(_native.no_grad()):
        yield


@contextmanager
def training_mode(training: bool = True) -> Iterator[None]:
    """Inside this `with` block or decorated function, `is_training()` returns `training`."""
    with closing(_native.training_mode(training)):
        yield


def is_training() -> bool:
    """Whether dropout is active and batch norm learns: only in a Trainer's step or under `training_mode`."""
    return _native.is_training()


def set_seed(seed: int) -> None:
    """Restarts the generator behind `uniform`, `normal` and first weights. A thread starts with seed 0."""
    _native.set_seed(seed)


def set_threads(threads: int) -> None:
    """Sets how many threads an op may use; 0 for all cores. A Trainer uses its own number while it works."""
    _native.set_threads(threads)


def set_tf32(allowed: bool) -> None:
    """Lets a GPU's products and convolutions round their inputs to TF32, for speed."""
    _native.set_tf32(allowed)


def set_precision(precision: Literal["fp32", "bf16"]) -> None:
    """Sets what products and convolutions multiply. Sums and tensors stay float32. A Trainer has its own."""
    if precision not in ("fp32", "bf16"):
        raise InvalidArgument(
            f"set_precision: precision is {precision!r}, and must be one of ['fp32', 'bf16']"
        )
    _native.set_precision(precision == "bf16")


def has_bf16(device: Device | None = None) -> bool:
    """Whether a device has instructions for bfloat16. On one that does not, "bf16" changes nothing."""
    return _native.has_bf16(device)


def synchronize() -> None:
    """Waits for what this thread has queued on any GPU, and raises what the ops' checks found."""
    _native.synchronize()
