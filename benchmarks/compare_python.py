#!/usr/bin/env python3
"""The Python package on this machine: torch's backend against Gloo, and the Trainer against its C++ self.

The contenders take turns within each round. Progress goes to standard error, and Markdown tables of medians
to standard output.
"""

import argparse
import importlib.metadata
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from comparing import (
    ALLREDUCE_SIZES,
    PEERS,
    ROOT,
    add_bin,
    exit_on_signals,
    float_bytes,
    output_of,
    positive,
    processor,
    require,
    show_microseconds,
    size_name,
    spread,
    table_of_columns,
    take_turns,
)

BACKENDS = {"Gloo": "gloo", "gradwire": "gradwire"}
LIMIT_SECONDS = 1800


def lines_of_job(args: argparse.Namespace, *command: object) -> list[str]:
    """No rank is bound to a core, as none is under torchrun."""
    launcher = [args.bin / "gradwire", "run", "-n", args.ranks, "--"]
    variables = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(args.bin.parent / "python")}
    return output_of([*launcher, *command], LIMIT_SECONDS, **variables).splitlines()


def lines_of_torch(args: argparse.Namespace, script: str, backend: str, *flags: object) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        meeting = ["--backend", backend, "--store", Path(folder, "store")]
        return lines_of_job(args, sys.executable, PEERS / script, *meeting, *flags)


def compare_allreduce(args: argparse.Namespace) -> str:
    def measure(backend: str) -> list[float]:
        times = dict(
            line.split() for line in lines_of_torch(args, "torch_allreduce.py", backend, *args.sizes)
        )
        return [float(times[str(size)]) for size in args.sizes]

    rounds = take_turns(
        {name: partial(measure, backend) for name, backend in BACKENDS.items()},
        args.rounds,
        lambda name, times: f"{name:10}" + "".join(f"{show_microseconds(time):>10}" for time in times),
    )
    columns = {}
    for place, size in enumerate(args.sizes):
        theirs, ours = (statistics.median(times[place] for times in rounds[name]) for name in BACKENDS)
        columns[size_name(size)] = {
            "Gloo, µs": show_microseconds(theirs),
            "gradwire, µs": show_microseconds(ours),
            "**Speed against Gloo**": f"**{theirs / ours:.1f}x**",
        }
    return f"`dist.all_reduce` of float32:\n\n{table_of_columns(columns)}"


def compare_steps(
    args: argparse.Namespace, jobs: Mapping[str, Callable[[str], list[str]]], label: str, style: str
) -> str:
    """The last row is the second job's speed over the first's."""

    def measure(name: str, model: str) -> float:
        return float(json.loads(jobs[name](model)[-1])["step_ms"])

    columns = {}
    for model in args.models:
        contenders = {name: partial(measure, name, model) for name in jobs}
        rounds = take_turns(contenders, args.rounds, lambda name, time: f"{name}: {time:.2f} ms")
        yardstick, ours = map(statistics.median, rounds.values())
        columns[model] = {f"{name}, ms a step": spread(times, 2) for name, times in rounds.items()}
        columns[model][f"**{label}**"] = f"**{style.format(yardstick / ours)}**"
    return table_of_columns(columns)


def compare_ddp(args: argparse.Namespace) -> str:
    jobs = {
        name: partial(lines_of_torch, args, "torch_train.py", backend, "--seconds", args.seconds)
        for name, backend in BACKENDS.items()
    }
    return "PyTorch's eager DDP:\n\n" + compare_steps(args, jobs, "Speed against Gloo", "{:.2f}x")


def compare_trainer(args: argparse.Namespace) -> str:
    flags = ["--threads", 1, "--seconds", args.seconds, "--model"]
    jobs = {
        "C++": partial(lines_of_job, args, args.bin / "gradwire-bench", "train", "--json", *flags),
        "Python": partial(
            lines_of_job, args, sys.executable, ROOT / "benchmarks/train_from_python.py", *flags
        ),
    }
    return "The Trainer:\n\n" + compare_steps(args, jobs, "Python's share of the speed", "{:.0%}")


PARTS = {"allreduce": compare_allreduce, "ddp": compare_ddp, "trainer": compare_trainer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_bin(parser)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--ranks", type=positive, default=2, help="default: %(default)s")
    parser.add_argument(
        "--sizes", type=float_bytes, nargs="+", default=ALLREDUCE_SIZES, help="such as 8 4K 1M"
    )
    parser.add_argument("--models", nargs="+", choices=["mlp", "cnn"], default=["mlp", "cnn"])
    parser.add_argument("--rounds", type=positive, default=5, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=2, help="of each training run; default: %(default)s")
    args = parser.parse_args()
    if args.ranks < 2:
        parser.error("--ranks must be at least 2")
    require(args.bin / "gradwire", "run ./dev python, or give --bin")
    exit_on_signals()

    tables = [PARTS[part](args) for part in args.parts]
    print(
        f"\n{args.ranks} ranks of one thread; {processor()}; PyTorch {importlib.metadata.version('torch')}."
    )
    print(f"Medians of {args.rounds} rounds.", *tables, sep="\n\n")


if __name__ == "__main__":
    main()
