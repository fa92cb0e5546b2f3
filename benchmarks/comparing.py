"""What the compare_*.py scripts share: running contenders in turns, and printing Markdown."""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[1]
PEERS = ROOT / "benchmarks/peers"
ALLREDUCE_SIZES = [8, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 128 << 20]
UNITS = {"G": 1 << 30, "M": 1 << 20, "K": 1 << 10}

Name = TypeVar("Name")
Figure = TypeVar("Figure")
Line = dict[str, Any]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def float_bytes(text: str) -> int:
    """A size such as 64K. MPI counts elements in an int, which sets the limit."""
    found = re.fullmatch(r"(\d+)([KMG]?)", text.upper())
    size = int(found[1]) * UNITS.get(found[2], 1) if found else 0
    if not 0 < size <= 4 * UNITS["G"] or size % 4 != 0:
        raise argparse.ArgumentTypeError(f"must be a multiple of 4 from 4 to 4G, such as 64K, not {text}")
    return size


def add_bin(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bin", type=Path, default=ROOT / "build/bin", help="the folder of gradwire and gradwire-bench"
    )


def require(program: str | Path, remedy: str) -> None:
    if not shutil.which(program):
        sys.exit(f"{program} is missing: {remedy}")


def exit_on_signals() -> None:
    """By an exception, so that a running contender is ended on the way out."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit("interrupted"))


def output_of(command: Iterable[object], limit_seconds: float, **variables: str) -> str:
    """Ends this program if the command fails."""
    words = [str(word) for word in command]
    # Unlike subprocess's own timeout, this one sends SIGTERM, so that a launcher ends its workers.
    with subprocess.Popen(
        ["timeout", "--foreground", "--verbose", "--kill-after=60", str(limit_seconds), *words],
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            output, errors = process.communicate()
        except BaseException:
            process.terminate()
            process.communicate()
            raise
    if process.returncode != 0:
        sys.exit(f"{shlex.join(words)} ended with status {process.returncode}:\n{errors}")
    return output


def last_line_of(command: Iterable[object], limit_seconds: float, **variables: str) -> Line:
    """The JSON at the end of a command's output."""
    line: Line = json.loads(output_of(command, limit_seconds, **variables).splitlines()[-1])
    return line


def take_turns(
    contenders: Mapping[Name, Callable[[], Figure]], rounds: int, describe: Callable[[Name, Figure], str]
) -> dict[Name, list[Figure]]:
    """Runs each contender once a round, forth and back, so that a machine that drifts treats them alike."""
    figures: dict[Name, list[Figure]] = {name: [] for name in contenders}
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}", file=sys.stderr)
        for name in contenders if number % 2 == 1 else reversed(list(contenders)):
            figures[name].append(contenders[name]())
            print(f"  {describe(name, figures[name][-1])}", file=sys.stderr)
    return figures


def spread(values: Sequence[float], digits: int) -> str:
    """The median, and the range."""
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def show_microseconds(time: float) -> str:
    return f"{time:,.{3 if time < 10 else 1 if time < 1000 else 0}f}"


def size_name(size: int) -> str:
    return next((f"{size // unit} {name}iB" for name, unit in UNITS.items() if size % unit == 0), f"{size} B")


def table_row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table_head(*cells: str) -> str:
    return table_row(*cells) + "\n" + table_row("---", *["---:"] * (len(cells) - 1))


def table_of_columns(columns: Mapping[str, Mapping[str, str]]) -> str:
    """Each column maps the rows' labels to its cells."""
    labels = next(iter(columns.values()))
    rows = [table_row(label, *(column[label] for column in columns.values())) for label in labels]
    return "\n".join([table_head("", *columns), *rows])


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")),
        os.uname().machine,
    )
    return f"{len(os.sched_getaffinity(0))} cores of {name}"
