#!/usr/bin/env python3
"""What failures cost on this machine, and what it costs to be ready for them.

The contenders take turns within each round. Progress goes to standard error, and Markdown tables of medians
to standard output.
"""

import argparse
import itertools
import math
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from comparing import (
    add_bin,
    exit_on_signals,
    last_line_of,
    positive,
    processor,
    require,
    spread,
    table_of_columns,
    take_turns,
)

LIMIT_SECONDS = 1800
OPTIONS = {"Neither": [], "`--elastic`": ["--elastic"], "`--reproducible`": ["--reproducible"]}


def median_ratio(numerators: Iterable[float], denominators: Iterable[float]) -> float:
    """Round by round, since a shared machine's speed drifts by more than these costs."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def compare_options(args: argparse.Namespace) -> str:
    def measure(model: str, flags: list[str]) -> float:
        bench = [args.bin / "gradwire-bench", "train", "--json", "--threads", 1, "--seconds", args.seconds]
        command = [args.bin / "gradwire", "run", "-n", args.ranks, "--", *bench, "--model", model, *flags]
        return float(last_line_of(command, LIMIT_SECONDS)["samples_per_s"])

    columns = {}
    for model in args.models:
        contenders = {name: partial(measure, model, flags) for name, flags in OPTIONS.items()}
        rounds = take_turns(contenders, args.rounds, lambda name, speed: f"{name}: {speed:,.0f} samples/s")
        columns[model] = {f"{name}, samples/s": spread(speeds, 0) for name, speeds in rounds.items()}
        for name in list(OPTIONS)[1:]:
            columns[model][f"**Cost of {name}**"] = (
                f"**{1 - median_ratio(rounds[name], rounds['Neither']):.1%}**"
            )
    return f"{args.ranks} workers of one thread:\n\n{table_of_columns(columns)}"


@dataclass
class History:
    """A job as its output shows it. The times are this program's."""

    pids: dict[int, int] = field(default_factory=dict)
    started: threading.Event = field(default_factory=threading.Event)
    first_step: float = math.nan
    end: float = math.nan
    kills: list[float] = field(default_factory=list)
    # When the survivors had regrouped and had the newest state.
    recoveries: list[float] = field(default_factory=list)
    # When the first step of an era was done, and by how many workers.
    eras: list[tuple[float, int]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    def follow(self, output: Iterable[str]) -> None:
        for line in output:
            now = time.monotonic()
            self.lines.append(line)
            if found := re.search(r"rank (\d+) has pid (\d+)", line):
                self.pids[int(found[1])] = int(found[2])
            elif found := re.search(r"step \d+ with (\d+) workers? of", line):
                self.eras.append((now, int(found[1])))
            elif "going on after step" in line:
                self.recoveries.append(now)
            elif "step 1/" in line:
                self.first_step = now
                self.started.set()
            elif "saved to" in line:
                self.end = now
        self.started.set()

    def seconds(self) -> float:
        return self.end - self.first_step

    def first_steps(self, workers: int) -> list[float]:
        return [when for when, size in self.eras if size >= workers]

    def delays(self, events: list[float]) -> list[float]:
        """From each kill to the first of the events, which must precede the next kill."""
        delays = []
        for kill, limit in itertools.pairwise([*self.kills, math.inf]):
            times = [when for when in events if kill < when < limit]
            if times:
                delays.append(times[0] - kill)
            elif limit < math.inf:
                sys.exit(f"the job was not whole again between two kills:\n{''.join(self.lines)}")
        return delays


def train(args: argparse.Namespace, steps: int, *, with_kills: bool) -> History:
    """Kills the workers in turn, rank 0 first, and lets the launcher replace them."""
    gradwire, history = args.bin / "gradwire", History()
    with tempfile.TemporaryDirectory() as out:
        launcher = [gradwire, "run", "-n", args.workers, "--max-restarts", 1000, "--"]
        tell_pid = ["sh", "-c", 'echo "rank $RANK has pid $$" && exec "$@"', "sh"]
        worker = [gradwire, "train", "--model", "cnn", "--data", args.data, "--out", out, "--threads", 1]
        worker += ["--steps", steps, *(["--elastic"] if with_kills else [])]
        command = ["timeout", "--foreground", LIMIT_SECONDS, *launcher, *tell_pid, *worker]
        with subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as job:
            reader = threading.Thread(target=history.follow, args=[job.stdout])
            reader.start()
            try:
                history.started.wait()
                reader.join(args.interval / 2 if with_kills else None)
                while reader.is_alive() and math.isnan(history.end):
                    history.kills.append(time.monotonic())
                    os.kill(history.pids[(len(history.kills) - 1) % args.workers], signal.SIGKILL)
                    reader.join(args.interval)
                job.wait()
            finally:
                job.terminate()
                reader.join()
    if job.returncode != 0:
        sys.exit(f"the job ended with status {job.returncode}:\n{''.join(history.lines)}")
    return history


def compare_kills(args: argparse.Namespace) -> str:
    trial_steps = 20 * args.interval
    pace = trial_steps / train(args, trial_steps, with_kills=False).seconds()
    steps = round(pace * args.kills * args.interval)
    rounds = take_turns(
        {name: partial(train, args, steps, with_kills=name == "killed") for name in ("calm", "killed")},
        args.rounds,
        lambda name, history: f"{name}: {history.seconds():.1f} s with {len(history.kills)} kills",
    )
    calm, killed = ([history.seconds() for history in histories] for histories in rounds.values())

    def delays(events: Callable[[History], list[float]]) -> str:
        return spread([1000 * delay for run in rounds["killed"] for delay in run.delays(events(run))], 0)

    column = {
        f"{steps:,} steps undisturbed and not elastic, s": spread(calm, 1),
        f"With a kill every {args.interval} s, s": spread(killed, 1),
        "**Share of the speed**": f"**{median_ratio(calm, killed):.0%}**",
        "**From a kill until the others go on, ms**": f"**{delays(lambda run: run.recoveries)}**",
        "To the end of their first step, ms": delays(lambda run: run.first_steps(1)),
        "To the end of the replacement's first step, ms": delays(lambda run: run.first_steps(args.workers)),
        "Kills": str(sum(len(history.kills) for history in rounds["killed"])),
    }
    return f"{args.workers} workers of one thread:\n\n{table_of_columns({'cnn': column})}"


PARTS = {"options": compare_options, "kills": compare_kills}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_bin(parser)
    parser.add_argument("--data", type=Path, required=True, help="pictures to train on")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--models", nargs="+", default=["mlp", "cnn"], help="for the options")
    for flag, default, meaning in (
        ("--rounds", 9, "turns of each contender"),
        ("--ranks", 2, "workers for the options"),
        ("--seconds", 2, "of each turn of the options"),
        ("--workers", 4, "workers for the kills"),
        ("--kills", 2, "in each turn"),
        ("--interval", 15, "seconds between kills"),
    ):
        parser.add_argument(flag, type=positive, default=default, help=f"{meaning}; default: {default}")
    args = parser.parse_args()
    require(args.bin / "gradwire", "run ./dev build")
    exit_on_signals()
    tables = [PARTS[part](args) for part in args.parts]
    print(f"{processor()}. Medians of {args.rounds} rounds, and their range.", *tables, sep="\n\n")


if __name__ == "__main__":
    main()
