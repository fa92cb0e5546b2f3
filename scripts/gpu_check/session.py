"""Runs commands against the clock, keeps their output, and collects the rows of the table."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MOST_LOGGED = 200_000  # characters of one command
GRACE_SECONDS = 3


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


@dataclass
class Row:
    check: str
    result: str = "passed"
    seconds: float = 0
    figures: str = ""


def end(process: subprocess.Popen[bytes]) -> None:
    """SIGTERM comes first, so that a launcher ends its workers."""
    for ending in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, ending)
            process.wait(GRACE_SECONDS)


def last_json(output: str) -> dict[str, Any]:
    lines = [line for line in output.splitlines() if line.startswith("{")]
    if not lines:
        raise Failed("it printed no result")
    result: dict[str, Any] = json.loads(lines[-1])
    return result


@dataclass
class Session:
    build: Path
    scratch: Path
    out: Path
    # For gradwire's programs. The PyTorch that is timed must not see the bundle's libraries.
    environment: dict[str, str]
    rehearsal: bool
    models: Sequence[str]
    rounds: int
    deadline: float = float("inf")
    rows: list[Row] = field(default_factory=list)

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def log(self, name: str, text: str) -> None:
        if len(text) > MOST_LOGGED:
            text = f"{text[: MOST_LOGGED // 2]}\n[...]\n{text[-MOST_LOGGED // 2 :]}"
        with (self.out / f"{name}.log").open("a") as file:
            file.write(text + "\n")

    def run(
        self,
        log: str,
        command: Sequence[object],
        seconds: float,
        variables: Mapping[str, str] | None = None,
        *,
        ours: bool = True,
        statuses: Sequence[int] = (0,),
    ) -> str:
        """All that the command printed."""
        seconds = min(seconds * (10 if self.rehearsal else 1), self.seconds_left())
        if seconds < 1:
            raise Failed("no time was left for it")
        words = [str(word) for word in command]
        variables = variables or {}
        with tempfile.TemporaryFile("w+", errors="replace") as file:
            process = subprocess.Popen(
                words,
                env={**(self.environment if ours else os.environ), **variables},
                cwd=self.scratch,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
            try:
                status = process.wait(seconds)
                trouble = "" if status in statuses else f"it ended with status {status}"
            except subprocess.TimeoutExpired:
                trouble = f"it had not ended after {seconds:.0f} s"
            finally:
                end(process)
            file.seek(0)
            output = file.read()
        settings = [f"{name}={value}" for name, value in variables.items()]
        self.log(log, f"$ {shlex.join(settings + words)}\n{output}{trouble}")
        if trouble:
            print(
                *(f"    {line[:160]}" for line in output.strip().splitlines()[-8:]), sep="\n", file=sys.stderr
            )
            raise Failed(f"{trouble}; see {log}.log")
        return output

    @contextlib.contextmanager
    def check(self, name: str) -> Iterator[Row]:
        """One row of the table. Whatever goes wrong in it, the other checks still run."""
        row = Row(name)
        self.rows.append(row)
        start = time.monotonic()
        try:
            yield row
        except Skipped as reason:
            row.result, row.figures = "skipped", str(reason)
        except Exception as error:
            row.result, row.figures = "FAILED", str(error) if isinstance(error, Failed) else repr(error)
        row.seconds += time.monotonic() - start
        sys.stderr.write(f"{name}: {row.result}\n")

    def table(self) -> str:
        lines = [("Check", "Result", "Seconds", "Figures")]
        lines += [(row.check, row.result, f"{row.seconds:.0f}", row.figures) for row in self.rows]
        width = max(len(line[0]) for line in lines)
        lines.insert(1, ("-" * width, "-" * 7, "------:", "---"))
        return "\n".join(f"| {a:{width}} | {b:7} | {c:>7} | {d} |" for a, b, c, d in lines)
