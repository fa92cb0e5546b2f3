"""`spawn`: a function as a job of `gradwire run`.

The function and each worker's outcome travel in files without names, so nothing is left however the job ends.
"""

import contextlib
import numbers
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import IO, Any, TypeVar

from gradwire._errors import Error, InvalidArgument
from gradwire._spawn import launcher, outcome, pickling, worker

Result = TypeVar("Result")

MOST_PROCESSES = 1024  # of either role, as in gradwire run
# The path comes first, since gradwire itself may be found only there.
BOOTSTRAP = "import sys; sys.path[:] = sys.argv[2:]; from gradwire._spawn.worker import main; main()"


def spawn(
    fn: Callable[..., Result],
    n: int,
    *,
    args: tuple[Any, ...] | list[Any] = (),
    servers: int = 0,
    replicas: int | None = None,
) -> list[Result]:
    """Calls `fn(*args)` in `n` new processes on this machine, and returns their results by rank.

    Like a program under `gradwire run`, `fn` joins the job itself, with `gw.init()` or with torch's
    `init_process_group`. It may be defined anywhere, a notebook included. `servers` parameter servers run
    beside the workers, and `replicas` of them hold each shard.

    If a worker fails, all are ended and the first cause is raised: the worker's own exception, with its
    traceback as `__cause__`, or `gw.Error` if the worker died or its exception cannot be pickled.
    """
    if worker.is_loading:
        raise Error(
            "spawn: a worker imported a module that calls spawn, which would never end. "
            'Put that call under `if __name__ == "__main__":`'
        )
    if not callable(fn):
        raise InvalidArgument(f"spawn: fn must be callable, not {fn!r}")
    if not isinstance(args, tuple | list):
        raise InvalidArgument(f"spawn: args must be a tuple or a list, not {type(args).__name__}")
    _check_count("n", n, 1, MOST_PROCESSES)
    _check_count("servers", servers, 0, MOST_PROCESSES)
    flags = ["-n", str(n), "--servers", str(servers)]
    if replicas is not None:
        if replicas not in (1, 2):
            raise InvalidArgument(f"spawn: replicas must be 1 or 2, not {replicas!r}")
        if replicas == 2 and servers < 2:
            raise InvalidArgument(f"spawn: 2 replicas need as many servers, not {servers}")
        flags += ["--replicas", str(int(replicas))]

    with contextlib.ExitStack() as cleanup:
        task, *outcomes = files = [cleanup.enter_context(tempfile.TemporaryFile()) for _ in range(1 + n)]
        _write_task(task, fn, args, outcomes)
        verdict = launcher.run(flags, _worker_command(task), [file.fileno() for file in files])
        if verdict.status == 0:
            return [outcome.read_result(file, rank) for rank, file in enumerate(outcomes)]
        # The launcher knows best who died first. But a worker can take longer to exit than its witnesses do.
        failures = outcome.read_failures(outcomes)
        if verdict.status == worker.RAISED and any(
            f"(pid {each.pid})" in verdict.message for each in failures
        ):
            failure = min(failures, key=lambda each: (each.is_witness, each.time))
            raise failure.exception() from outcome.RemoteTraceback(failure)
        raise Error(f"spawn: {verdict.message}")


def _check_count(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InvalidArgument(f"spawn: {name} must be an integer from {least} to {most}, not {value!r}")


def _write_task(file: IO[bytes], fn: object, args: Sequence[Any], outcomes: Sequence[IO[bytes]]) -> None:
    pickle.dump((sys.argv, [launcher.path_of(each.fileno()) for each in outcomes]), file)
    try:
        pickling.dump_task((fn, args), file)
    except OSError:
        raise
    except Exception as error:
        raise InvalidArgument(
            f"spawn: fn, args and the variables that fn uses must be picklable: {error}"
        ) from error
    file.flush()


def _worker_command(task: IO[bytes]) -> list[str]:
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]  # as multiprocessing does
    path = map(os.fspath, sys.path)
    return [sys.executable, *flags, "-c", BOOTSTRAP, launcher.path_of(task.fileno()), *path]
