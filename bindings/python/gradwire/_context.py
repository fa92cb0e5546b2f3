"""How ops behave on the calling thread. Other threads have settings of their own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from gradwire import _native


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
    """Whether dropout is active: in a Trainer's step or under `training_mode`, and nowhere else."""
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


def synchronize() -> None:
    """Waits for what this thread has queued on any GPU, and raises what the ops' checks found."""
    _native.synchronize()
