"""torch's handle of a call that has been started."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from datetime import timedelta

import torch
import torch.distributed as dist

import gradwire as gw
from gradwire.torch._hook_future import HookFuture
from gradwire.torch._member import Member
from gradwire.torch._uncompiled import uncompiled

_POLL_SECONDS = 0.001


@uncompiled
class Work(dist.Work):
    """Ends when all its parts have, and its epilogue has checked their results and put them in place."""

    def __init__(
        self,
        member: Member,
        outputs: Sequence[torch.Tensor],
        parts: Sequence[gw.Work] = (),
        epilogue: Sequence[Callable[[], object]] = (),
        *,
        lane: Hashable = None,
        stream: torch.cuda.Stream | None = None,
    ) -> None:
        super().__init__()
        self._member = member
        self._outputs = outputs
        self._parts = parts
        self._epilogue = epilogue
        self._lane = lane
        self._stream = stream
        self._lock = threading.Lock()
        self._error: Exception | None = None
        self._copied: torch.cuda.Event | None = None
        self._future: torch.Future | None = None
        self._trigger: torch.futures.Future | None = None

    def wait(self, timeout: timedelta = timedelta()) -> bool:
        """Blocks the thread, and raises the call's error. At a timeout the call goes on."""
        if timeout and not self._ends_within(timeout.total_seconds()):
            raise gw.Timeout(f"wait: the call has not ended within {timeout.total_seconds():g} s")
        self._end()
        self._raise_or_join_stream()
        return True

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        if not self._has_arrived():
            return False
        self._end()
        return True

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        return self._error if self.is_completed() else None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return list(self._outputs)

    def get_future(self) -> torch.Future:
        devices = [self._stream.device] if self._stream else []
        with self._lock:
            if is_first := self._future is None:
                # A future fails in a way that torch's C++ understands only if its callback raises.
                self._trigger = torch.futures.Future(devices=devices)
                self._future = self._trigger.then(self._value_of_future)
        if is_first:
            self._member.wait_in_background(self._lane, self._end)
        if self._lane is not None or torch._C._current_graph_task_id() == -1:
            return self._future
        # DDP waits for the future in C++, which is deaf to Ctrl-C and keeps only the text of an error.
        # So backward() first waits here.
        if torch._C._current_autograd_node() is None:  # all gradients are there, and DDP may wait at once
            self.wait()
            return self._future
        torch.autograd.Variable._execution_engine.queue_callback(self.wait)
        return HookFuture(self._future, self._end, devices)

    def _ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._has_arrived():
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def _has_arrived(self) -> bool:
        return all(part.done() for part in self._parts)

    def finish_if_arrived(self) -> bool:
        if not self._has_arrived():
            return False
        self._finish()
        return True

    def settle(self) -> None:
        """Puts the results in place for a later call. An error stays for whoever waits."""
        self._wait_for_parts()
        self._member.tidy_up()
        self._finish()
        self._join_stream()

    def _end(self) -> None:
        """Any number of threads may call it."""
        self._wait_for_parts()
        self._member.tidy_up()  # first, since earlier calls may write to the same tensors
        self._finish()
        with self._lock:
            trigger, self._trigger = self._trigger, None
        if trigger is not None:
            trigger.set_result(None)
        elif self._future is not None:
            with contextlib.suppress(RuntimeError):
                self._future.wait()

    def _wait_for_parts(self) -> None:
        try:
            for part in self._parts:
                part.wait()
        except gw.Error as error:
            self._error = self._error or self._member.explain(error)

    def _finish(self) -> None:
        if self._epilogue:
            self._wait_for_parts()
        with self._lock:
            steps, self._epilogue = self._epilogue, ()
            if not steps or self._error:
                return
            try:
                # An output may be a leaf that requires a gradient, or come from inference mode.
                with torch.inference_mode(), self._stream or contextlib.nullcontext():
                    for step in steps:
                        step()
            except Exception as error:
                self._error = error
            if self._stream:
                self._copied = self._stream.record_event()

    def _raise_or_join_stream(self) -> None:
        if self._error:
            raise self._error
        self._join_stream()

    def _join_stream(self) -> None:
        if self._stream and self._copied:
            torch.cuda.current_stream(self._stream.device).wait_event(self._copied)

    def _value_of_future(self, _: torch.Future) -> list[torch.Tensor]:
        self._raise_or_join_stream()
        return list(self._outputs)
