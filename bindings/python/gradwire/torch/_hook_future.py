"""The future that a hook of DDP gets inside backward()."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

Callback = Callable[[torch.Future], Any]


class HookFuture(torch.futures.Future):
    """Follows another future, but ends its call before a callback is added, which so runs in this thread.

    A callback may start a collective, as PowerSGD's do. On another thread it would race the next bucket's,
    and ranks could then add up different tensors of one size.
    """

    def __init__(self, leader: torch.Future, end: Callable[[], None], devices: list[torch.device]) -> None:
        super().__init__(devices=devices)
        self._leader, self._end, self._devices = leader, end, devices
        leader.add_done_callback(self._follow)

    def then(self, callback: Callback) -> torch.Future:
        # torch's own hooks only convert, and so can keep their overlap with backward.
        if getattr(callback, "__module__", None) == default_hooks.__name__:
            return HookFuture(self._leader.then(callback), self._end, self._devices)
        self._settle()
        return self._leader.then(callback)

    def add_done_callback(self, callback: Callback) -> None:
        self._settle()
        self._leader.add_done_callback(callback)

    def wait(self) -> object:
        self._end()  # which answers Ctrl-C
        return self._leader.wait()

    def value(self) -> object:
        return self._leader.value()

    def done(self) -> bool:
        return bool(self._leader.done())

    def _settle(self) -> None:
        with suppress(RuntimeError):  # the callback will see it
            self.wait()

    def _follow(self, leader: torch.Future) -> None:
        try:
            self.set_result(leader.wait())
        except RuntimeError as error:
            self.set_exception(error)
