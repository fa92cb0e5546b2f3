#!/usr/bin/env python3
"""The parameter server against the bare transport, and its speed and memory with a large sparse table.

It starts its own jobs of one worker and one server on this machine. `gradwire-bench p2p` and `pushpull`
take turns on the same transport and sizes. Progress goes to standard error, and Markdown tables to standard
output.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from comparing import exit_on_signals, positive, require, spread, table_head, table_row

DENSE_OPERATIONS = ("push", "pull", "push_pull")
SPARSE_OPERATIONS = ("fill", "pull", "push")


@dataclass(frozen=True)
class Outcome:
    lines: list[dict[str, Any]]
    peak_bytes: int
    """The resident memory of the job's largest process."""


def run(args: argparse.Namespace, transport: str, roles: str, arguments: str) -> Outcome:
    command = [args.gradwire, "run", *roles.split(), "--", args.bench, *arguments.split(), "--json"]
    variables = os.environ | {"GRADWIRE_TRANSPORT": transport}
    with subprocess.Popen(command, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as job:
        assert job.stdout is not None
        try:
            output = job.stdout.read()
        except BaseException:
            job.terminate()
            raise
        _, status, usage = os.wait4(job.pid, 0)
        job.returncode = os.waitstatus_to_exitcode(status)
    if job.returncode != 0:
        sys.exit(f"{shlex.join(command)} ended with status {job.returncode}")
    return Outcome([json.loads(line) for line in output.splitlines()], usage.ru_maxrss * 1024)


def compare_dense(args: argparse.Namespace) -> None:
    print(f"GB/s from and into {args.memory} memory: median and range of {args.rounds} rounds.\n")
    print(table_head("Transport", "Bytes", "p2p", *DENSE_OPERATIONS))
    for transport in args.transports:
        for size in args.bytes:
            flags = f"-b {size} -e {size} --memory {args.memory}"
            speeds: dict[str, list[float]] = defaultdict(list)
            for number in range(1, args.rounds + 1):
                print(f"{transport}, {size:,} bytes, round {number}", file=sys.stderr)
                lines = run(args, transport, "-n 2", f"p2p {flags}").lines
                lines += run(args, transport, "-n 1 --servers 1", f"pushpull {flags}").lines
                for line in lines:
                    speeds[line.get("operation", "p2p")].append(line["gigabytes_per_s"])
            bare = statistics.median(speeds["p2p"])
            shares = [
                f"{spread(speeds[name], 2)}, **{statistics.median(speeds[name]) / bare:.0%}**"
                for name in DENSE_OPERATIONS
            ]
            print(table_row(transport, f"{size:,}", spread(speeds["p2p"], 2), *shares), flush=True)


def measure_sparse(args: argparse.Namespace) -> None:
    transport = args.transports[0]
    print(f"\nMillions of keys a second over {transport}, in a table of {args.rows:,} rows.\n")
    print(table_head("Rows", *SPARSE_OPERATIONS, "Keys, rows and state, MB", "Server's peak, MB", "Ratio"))
    for width, optimizer in args.tables:
        flags = f"--sparse --rows {args.rows} --width {width} --optimizer {optimizer} --memory {args.memory}"
        outcomes = []
        for number in range(1, args.rounds + 1):
            print(f"{optimizer}, width {width}, round {number}", file=sys.stderr)
            outcomes.append(run(args, transport, "-n 1 --servers 1", f"pushpull {flags}"))
        lines = [line for outcome in outcomes for line in outcome.lines]
        rates = [
            spread([line["keys_per_s"] / 1e6 for line in lines if line["operation"] == name], 2)
            for name in SPARSE_OPERATIONS
        ]
        payload, peak = lines[0]["payload_bytes"], max(outcome.peak_bytes for outcome in outcomes)
        memory = f"{payload / 1e6:,.0f}", f"{peak / 1e6:,.0f}", f"**{peak / payload:.2f}**"
        print(table_row(f"{optimizer}, width {width}", *rates, *memory), flush=True)


def table_kind(text: str) -> tuple[int, str]:
    width, optimizer = text.split(":")
    return int(width), optimizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, program in (("--gradwire", "gradwire"), ("--bench", "gradwire-bench")):
        built = Path(__file__).parents[1] / "build/bin" / program
        parser.add_argument(flag, default=str(built) if built.exists() else program, help=f"{program}'s path")
    parser.add_argument("--transports", nargs="+", default=["shm", "tcp"], help="sparse tables use the first")
    parser.add_argument("--bytes", type=int, nargs="+", default=[4 << 20, 64 << 20], help="dense sizes")
    parser.add_argument("--memory", choices=["user", "registered"], default="registered")
    parser.add_argument("--rows", type=int, default=50_000_000, help="0 leaves sparse tables out")
    parser.add_argument(
        "--tables",
        type=table_kind,
        nargs="+",
        default=[(16, "adagrad"), (1, "ftrl")],
        metavar="WIDTH:OPTIMIZER",
    )
    parser.add_argument("--rounds", type=positive, default=3)
    args = parser.parse_args()
    for program in (args.gradwire, args.bench):
        require(program, "build it, or give its path")
    exit_on_signals()
    compare_dense(args)
    if args.rows != 0:
        measure_sparse(args)


if __name__ == "__main__":
    main()
