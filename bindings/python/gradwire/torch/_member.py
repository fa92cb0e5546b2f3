"""This process's place in one group: its communicator, and what lasts as long as that."""

import atexit
import queue
import re
import threading
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import ClassVar, Protocol

import gradwire as gw

_LAST_WORDS = "it left after this error: "
LABEL_BYTES = 83  # odd, so that a label is not taken for a tensor


class Unfinished(Protocol):
    def finish_if_arrived(self) -> bool: ...
    def settle(self) -> None: ...


class Waiter:
    """A thread that waits for calls, in the order in which they end, on behalf of their futures."""

    def __init__(self) -> None:
        self._waits: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="gradwire-futures", daemon=True)
        self._thread.start()

    def submit(self, wait: Callable[[], None]) -> None:
        # A future's callback may start a call and wait for its future.
        if threading.current_thread() is self._thread:
            wait()
        else:
            self._waits.put(wait)

    def stop(self) -> None:
        self._waits.put(None)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        while wait := self._waits.get():
            wait()
            del wait  # and with it the call's tensors


class Member:
    """Each group is a job of gradwire's own, since torch makes a group without the ranks outside it."""

    _open: ClassVar[set["Member"]] = set()

    def __init__(self, communicator: gw.Communicator, job_ranks: Sequence[int]) -> None:
        self.communicator = communicator
        self.rank, self.size = communicator.rank, communicator.size
        self.job_ranks = job_ranks
        # A loss in any group since this one's last call. If this process leaves over it, the ranks
        # that wait for it here should blame the same one.
        self.last_words = ""
        self._label_sizes = re.compile(rf"\b({LABEL_BYTES}|{LABEL_BYTES * self.size}) uint8")
        self._waiters: dict[Hashable, Waiter] = {}
        self._unfinished: dict[Unfinished, Collection[range]] = {}  # with their addresses, in order
        self._lock = threading.Lock()
        self._open.add(self)

    def remember(self, work: Unfinished, addresses: Collection[range]) -> None:
        """If nobody waits for it, its results are put in place when a later call ends."""
        self._unfinished[work] = addresses

    @property
    def is_idle(self) -> bool:
        return not self._unfinished

    def settle_calls_at(self, wanted: range) -> None:
        for work, addresses in self._unfinished.copy().items():
            if any(max(each.start, wanted.start) < min(each.stop, wanted.stop) for each in addresses):
                work.settle()

    def tidy_up(self) -> None:
        for work in self._unfinished.copy():
            if work.finish_if_arrived():
                self._unfinished.pop(work, None)

    def wait_in_background(self, lane: Hashable, wait: Callable[[], None]) -> None:
        """Calls of one lane end in order, and those of different lanes do not hold up one another."""
        with self._lock:
            if self in self._open and lane not in self._waiters:
                self._waiters[lane] = Waiter()
            waiter = self._waiters.get(lane)
        if waiter:
            waiter.submit(wait)
        else:
            wait()

    def explain(self, error: gw.Error) -> gw.Error:
        """The same error, with ranks numbered as in the whole job, and the first cause as its `rank`."""
        own, separator, quoted = str(error).partition(_LAST_WORDS)
        message = re.sub(r"(?<=\brank )\d+", self._renumber, own) + separator + quoted
        if isinstance(error, gw.Mismatch) and (label := self._label_sizes.search(message)):
            message += f" Those {label[1]} bytes announce a tag, a sparse tensor, or a dtype such as bool."
        if not isinstance(error, gw.PeerLost):
            return type(error)(message)
        named = re.findall(r"\blost rank (\d+)", quoted)
        rank = int(named[-1]) if named else self.job_ranks[error.rank]
        for member in self._open.copy():
            member.last_words = member.last_words or message
        return gw.PeerLost(message, rank)

    def close(self) -> None:
        if self.last_words:
            self.communicator.abort(_LAST_WORDS + self.last_words)
        self.communicator.close()
        with self._lock:
            self._open.discard(self)
            waiters, self._waiters = self._waiters, {}
        for waiter in waiters.values():
            waiter.stop()

    @classmethod
    def close_all(cls) -> None:
        for member in cls._open.copy():
            member.close()

    def _renumber(self, match: re.Match[str]) -> str:
        rank = int(match[0])
        return str(self.job_ranks[rank] if rank < self.size else rank)


# A thread that is still inside torch when the interpreter ends would abort the process.
atexit.register(Member.close_all)
