"""How the ranks exchange small facts, agree on them and fail together."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from gradwire import Communicator, Mismatch, PeerError

NAME = "lightgbm.train"


class Team:
    """A rank that raised at once would leave the others waiting. So it holds its exception until `share`."""

    def __init__(self, world: Communicator) -> None:
        self.world = world
        #: The exception after which all ranks are known to have left together.
        self.settled: Exception | None = None
        self._held: Exception | None = None
        self._report = ""

    @contextmanager
    def holding(self, activity: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._held is None:
                self._held, self._report = error, f"failed in {activity}: {type(error).__name__}: {error}"

    def share(self, value: object = None) -> list[Any]:
        """Every rank's value, as JSON carries it. Raises on all ranks if any holds an exception."""
        try:
            letters = self._gather([self._report, None] if self._held else ["", value])
        except Exception:
            if self._held is None:
                raise
        if self._held:
            raise self.settle(self._held)
        for rank, (report, _) in enumerate(letters):
            if report:
                raise self.settle(PeerError(f"{NAME}: {self.world.describe(rank)} {report}", rank))
        return [value for _, value in letters]

    def agree(self, facts: Mapping[str, str], advice: str) -> None:
        """Raises Mismatch on all ranks unless their facts are the same."""
        first, *others = self.share(facts)
        for rank, other in enumerate(others, start=1):
            for name in first | other:
                ours, theirs = first.get(name, "not set"), other.get(name, "not set")
                if ours != theirs:
                    difference = f"{name} is {ours} on rank 0, but {theirs} on {self.world.describe(rank)}"
                    raise self.settle(Mismatch(f"{NAME}: {difference}. {advice}"))

    def settle(self, error: Exception) -> Exception:
        """Marks an exception that every rank is about to raise."""
        self.settled = error
        return error

    def _gather(self, letter: object) -> list[Any]:
        own = json.dumps(letter).encode()
        sizes = np.zeros(self.world.size, np.int64)
        sizes[self.world.rank] = len(own)
        self.world.allreduce(sizes)
        counts = sizes.tolist()
        places = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
        letters = bytearray(sum(counts))
        letters[places[self.world.rank]] = own
        self.world.allgather(letters, counts=counts)
        return [json.loads(letters[place]) for place in places]
