"""Parameter servers, and a worker's way to their tables."""

import contextlib
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gradwire import _native
from gradwire._errors import InvalidArgument
from gradwire._native import Communicator, DenseHandle, SparseHandle, Work
from gradwire._optimizers import SGD, AdamW, SparseOptions
from gradwire._results import SparseCounts, TrafficStats
from gradwire._tensor import host_array
from gradwire._types import Array, Path, Stream

Keys: TypeAlias = Array | Sequence[int]


class _Request(NamedTuple):
    call: str
    stream: Stream | None = None
    gradients: Array | None = None
    values: Array | None = None
    lr: float | None = None
    scale: float = 1
    blocks: bool = False


class DenseTable:
    """Float32 weights in even shards on the servers. `ParameterClient.dense` makes one.

    Arrays have the table's number of elements, in any shape. `lr` replaces the optimizer's for one update.
    """

    def __init__(self, handle: DenseHandle) -> None:
        self._handle = handle

    @property
    def size(self) -> int:
        """The number of weights."""
        return self._handle.size()

    def pull(self, weights: Array, *, stream: Stream | None = None) -> None:
        """Fills `weights`. It sees this worker's earlier pushes, and all that have ended on any worker."""
        self._run(_Request("pull", stream, values=weights))

    def pull_async(self, weights: Array, *, stream: Stream | None = None) -> Work:
        """Starts `pull`, which carries on in the background."""
        return self._start(_Request("pull", stream, values=weights))

    def push(
        self, gradients: Array, *, lr: float | None = None, scale: float = 1, stream: Stream | None = None
    ) -> None:
        """Applies the optimizer to `gradients` times `scale`, without regard to other workers."""
        self._run(_Request("push", stream, gradients, lr=lr, scale=scale))

    def push_async(
        self, gradients: Array, *, lr: float | None = None, scale: float = 1, stream: Stream | None = None
    ) -> Work:
        """Starts `push`, which carries on in the background."""
        return self._start(_Request("push", stream, gradients, lr=lr, scale=scale))

    def push_pull(
        self,
        gradients: Array,
        weights: Array,
        *,
        lr: float | None = None,
        scale: float = 1,
        stream: Stream | None = None,
    ) -> None:
        """`push` and then `pull`, pipelined. It may work in place."""
        self._run(_Request("push_pull", stream, gradients, weights, lr, scale))

    def push_pull_async(
        self,
        gradients: Array,
        weights: Array,
        *,
        lr: float | None = None,
        scale: float = 1,
        stream: Stream | None = None,
    ) -> Work:
        """Starts `push_pull`, which carries on in the background."""
        return self._start(_Request("push_pull", stream, gradients, weights, lr, scale))

    def stage(self, gradients: Array, *, stream: Stream | None = None) -> None:
        """Adds `gradients` to a sum on the servers, for `commit`."""
        self._run(_Request("stage", stream, gradients))

    def stage_async(self, gradients: Array, *, stream: Stream | None = None) -> Work:
        """Starts `stage`, which carries on in the background."""
        return self._start(_Request("stage", stream, gradients))

    def commit(self, *, lr: float | None = None, scale: float = 1) -> None:
        """Applies the staged sum as one update. All workers call it together."""
        self._handle.commit(_Request("commit", lr=lr, scale=scale))

    def _run(self, request: _Request) -> None:
        self._start(request._replace(blocks=True))

    def _start(self, request: _Request) -> Work:
        work: Work = self._handle.request(request)
        return work


class SparseTable:
    """Float32 rows under 64-bit keys, spread over the servers. `ParameterClient.sparse` makes one.

    Keys are integers in host memory, in any shape. A repeated one travels once, and its gradients add up.
    Other arrays hold a row for each key. Keys and gradients have been read when a call returns.
    """

    def __init__(self, handle: SparseHandle, options: SparseOptions, workers: int) -> None:
        self._handle, self._options, self._workers = handle, options, workers

    @property
    def options(self) -> SparseOptions:
        """Those with which it was made."""
        return self._options

    @property
    def steps(self) -> int:
        """This worker's pushes and commits so far, and those of a loaded table."""
        return self._handle.steps()

    def pull(self, keys: Keys, rows: Array, *, stream: Stream | None = None) -> None:
        """Fills `rows`. It sees this worker's earlier pushes, and all that have ended on any worker."""
        self._run(keys, _Request("pull", stream, values=rows))

    def pull_async(self, keys: Keys, rows: Array, *, stream: Stream | None = None) -> Work:
        """Starts `pull`, which carries on in the background."""
        return self._start(keys, _Request("pull", stream, values=rows))

    def push(
        self,
        keys: Keys,
        gradients: Array,
        *,
        lr: float | None = None,
        scale: float = 1,
        stream: Stream | None = None,
    ) -> None:
        """Applies the optimizer to `gradients` times `scale`, without regard to other workers."""
        self._run(keys, _Request("push", stream, gradients, lr=lr, scale=scale))

    def push_async(
        self,
        keys: Keys,
        gradients: Array,
        *,
        lr: float | None = None,
        scale: float = 1,
        stream: Stream | None = None,
    ) -> Work:
        """Starts `push`, which carries on in the background."""
        return self._start(keys, _Request("push", stream, gradients, lr=lr, scale=scale))

    def push_pull(
        self,
        keys: Keys,
        gradients: Array,
        rows: Array,
        *,
        lr: float | None = None,
        scale: float = 1,
        stream: Stream | None = None,
    ) -> None:
        """`push` and then `pull`, pipelined. It may work in place."""
        self._run(keys, _Request("push_pull", stream, gradients, rows, lr, scale))

    def push_pull_async(
        self,
        keys: Keys,
        gradients: Array,
        rows: Array,
        *,
        lr: float | None = None,
        scale: float = 1,
        stream: Stream | None = None,
    ) -> Work:
        """Starts `push_pull`, which carries on in the background."""
        return self._start(keys, _Request("push_pull", stream, gradients, rows, lr, scale))

    def stage(self, keys: Keys, gradients: Array, *, stream: Stream | None = None) -> None:
        """Adds `gradients` to a sum on the servers, for `commit`."""
        self._run(keys, _Request("stage", stream, gradients))

    def stage_async(self, keys: Keys, gradients: Array, *, stream: Stream | None = None) -> Work:
        """Starts `stage`, which carries on in the background."""
        return self._start(keys, _Request("stage", stream, gradients))

    def commit(self, *, lr: float | None = None, scale: float = 1) -> None:
        """Applies the staged sum as one update. All workers call it together."""
        self._handle.commit(_Request("commit", lr=lr, scale=scale))

    def counts(self) -> SparseCounts:
        """Sums over the shards, without their replicas."""
        return self._handle.counts()

    def save(self, folder: Path) -> None:
        """Writes rows and optimizer state to a new or empty folder on rank 0. All workers call it."""
        self._handle.save(folder)

    def load(self, folder: Path) -> None:
        """Replaces the content by what `save` wrote, on any number of servers. All workers call it."""
        self._handle.load(folder)

    def _run(self, keys: Keys, request: _Request) -> None:
        self._start(keys, request._replace(blocks=True))

    def _start(self, keys: Keys, request: _Request) -> Work:
        work: Work = self._handle.request(request, _as_uint64(keys, request.call))
        return work


class ParameterClient:
    """A worker's way to the job's servers. A worker that is alone and has none keeps the tables itself.

    All workers make the client and its tables together. A worker's requests take effect in the order of its
    calls. One that cannot be served fails alone: its call or its Work raises.
    """

    def __init__(self, world: Communicator) -> None:
        self._handle = _native.make_client(world)
        self._workers = world.size

    def dense(
        self, name: str, weights: Array, optimizer: SGD | AdamW, *, stream: Stream | None = None
    ) -> DenseTable:
        """A table that starts as rank 0's `weights`. The name appears in messages."""
        return DenseTable(self._handle.dense(name, weights, optimizer, stream))

    def sparse(self, name: str, options: SparseOptions) -> SparseTable:
        """An empty table. The name appears in messages."""
        return SparseTable(self._handle.sparse(name, options), options, self._workers)

    def traffic(self) -> TrafficStats:
        """What this worker has sent to and received from the servers."""
        return self._handle.traffic()

    def close(self) -> None:
        """Waits for this worker's open requests, and leaves the servers. Later calls raise Cancelled."""
        self._handle.close()

    def __enter__(self) -> "ParameterClient":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def serve(world: Communicator) -> int:
    """Runs a parameter server on this thread, and returns 0 when all workers have left.

    Write `if world.role == "server": sys.exit(gradwire.serve(world))`.
    """
    return _native.serve(world)


def _as_uint64(keys: Keys, call: str) -> NDArray[Any]:
    """A negative key stands for the one with the same bits."""
    array = host_array(keys)
    if array.dtype.kind == "f" and isinstance(keys, list | tuple):
        # NumPy makes floats of a list that has integers both below and from 2**63.
        with contextlib.suppress(TypeError):
            bits = [operator.index(key) % 2**64 for key in np.array(keys, object).flat]
            array = np.array(bits, np.uint64)
    if array.dtype.kind not in "iu" and array.size > 0:
        raise InvalidArgument(f"{call}: keys must be integers of up to 64 bits, and these are {array.dtype}")
    wide = np.require(array, np.uint64 if array.dtype.kind == "u" else np.int64, ["C", "A"])
    return wide.view(np.uint64)
