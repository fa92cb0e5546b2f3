"""Makes batches of a dataset that is written in Python."""

import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import numpy as np

from gradwire import _native
from gradwire._context import no_grad
from gradwire._data import Dataset, handles_of, named_fields
from gradwire._errors import Cancelled, InvalidArgument
from gradwire._native import TensorHandle
from gradwire._tensor import host_array, uniform

_POLL_SECONDS = 0.1
_LAST_SAMPLE_SECONDS = 0.3
_FLOAT_STEPS = 1 << 24  # the values that `uniform` can take


@dataclass
class _Request:
    indices: list[int]
    seeds: list[int]
    answer: Future[dict[str, TensorHandle]] = field(default_factory=Future)
    is_wanted: bool = True


class Reader:
    """The Trainer's loader calls `read` on a thread that it joins. So the dataset runs on another one, which
    can be left behind if it hangs, and which keeps its `threading.local` values from batch to batch."""

    def __init__(self, dataset: Dataset, turn: threading.Lock) -> None:
        """Readers whose datasets may share a file or buffer share `turn`."""
        self._dataset, self._turn = dataset, turn
        self._size: int | None = None
        self._requests: SimpleQueue[_Request | None] = SimpleQueue()
        threading.Thread(target=self._serve, name="gradwire dataset", daemon=True).start()

    def close(self) -> None:
        self._requests.put(None)

    def size(self) -> int:
        if self._size is None:
            self._size = len(self._dataset)
        return self._size

    def read(self, indices: list[int]) -> dict[str, TensorHandle]:
        # On the loader's thread, each row of random numbers follows from the seed, step and sample.
        halves = (uniform((len(indices), 2)).numpy() * _FLOAT_STEPS).astype(np.int64)
        request = _Request(indices, (halves[:, 0] * _FLOAT_STEPS + halves[:, 1]).tolist())
        self._requests.put(request)
        while not wait([request.answer], _POLL_SECONDS).done:
            if _native.is_data_unwanted():
                request.is_wanted = False
                wait([request.answer], _LAST_SAMPLE_SECONDS)
                raise Cancelled("the batch is no longer wanted")
        return request.answer.result()

    def _serve(self) -> None:
        _native.set_threads(1)
        with no_grad():
            while request := self._requests.get():
                try:
                    with self._turn:
                        request.answer.set_result(self._batch(request))
                except BaseException as error:
                    request.answer.set_exception(error)

    def _batch(self, request: _Request) -> dict[str, TensorHandle]:
        samples = []
        for index, seed in zip(request.indices, request.seeds, strict=True):
            if not request.is_wanted:
                return {}
            _native.set_seed(seed)
            sample = named_fields(self._dataset[index])
            # A copy, since a dataset may fill the same buffer for every sample.
            samples.append({name: host_array(value).copy() for name, value in sample.items()})
        _require_alike(samples, request.indices)
        return handles_of({name: np.array([sample[name] for sample in samples]) for name in samples[0]})


def _require_alike(samples: list[dict[str, Any]], indices: list[int]) -> None:
    shapes = [{name: value.shape for name, value in sample.items()} for sample in samples]
    for index, shape in zip(indices, shapes, strict=True):
        if shape != shapes[0]:
            raise InvalidArgument(
                f"a batch's samples must have the same fields and shapes, but sample {indices[0]} has "
                f"{shapes[0]} and sample {index} has {shape}"
            )
