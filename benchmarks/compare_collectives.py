#!/usr/bin/env python3
"""Allreduce of gradwire, Open MPI and Gloo on this machine: an in-place float32 sum, timed alike.

The contenders take turns within each round. Progress goes to standard error, and Markdown tables of medians
to standard output.
"""

import argparse
import importlib.metadata
import json
import os
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from comparing import (
    ALLREDUCE_SIZES,
    PEERS,
    ROOT,
    add_bin,
    exit_on_signals,
    float_bytes,
    last_line_of,
    output_of,
    positive,
    processor,
    require,
    show_microseconds,
    size_name,
    table_of_columns,
    take_turns,
)

CHART = ROOT / "docs/allreduce.svg"
LIMIT_SECONDS = 1800

# In the order of a round, where each of ours runs next to the peer that it is set against.
TITLES = {
    "user": "gradwire, shm",
    "mpi-shm": "Open MPI, shm",
    "registered": "gradwire, shm, registered",
    "mpi-tcp": "Open MPI, TCP",
    "tcp": "gradwire, TCP",
    "gloo": "Gloo",
}
MATCHES = {
    ("user", "mpi-shm"): "shm against Open MPI",
    ("registered", "mpi-shm"): "Registered against Open MPI",
    ("tcp", "mpi-tcp"): "TCP against Open MPI",
    ("user", "gloo"): "shm against Gloo",
    ("tcp", "gloo"): "TCP against Gloo",
}

Times = list[float]  # microseconds, by size


def cores_in_order() -> list[int]:
    """Those that this process may use. A core's second hardware thread comes after all first ones."""

    def place_in_core(core: int) -> int:
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings")
        mask = int(siblings.read_text().replace(",", ""), 16) if siblings.exists() else 0
        return (mask % (1 << core)).bit_count()

    return sorted(os.sched_getaffinity(0), key=lambda core: (place_in_core(core), core))


class Contenders:
    """Starts the jobs. No launcher binds ranks to cores: one wrapper does that for MPI and gradwire."""

    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self._args, self._scratch = args, scratch
        self.versions: list[str] = []
        require(args.bin / "gradwire", "run ./dev build, or give --bin")
        if any(name.startswith("mpi") for name in args.contenders):
            for program in ("mpicc", "mpirun"):
                require(program, "install openmpi-bin and libopenmpi-dev")
            output_of(["mpicc", "-O2", PEERS / "mpi_allreduce.c", "-o", scratch / "mpi"], LIMIT_SECONDS)
            version = output_of(["mpirun", "--version"], LIMIT_SECONDS).splitlines()[0].split()[-1]
            self.versions.append(f"Open MPI {version}")
        if "gloo" in args.contenders:
            try:
                self.versions.append(f"Gloo of PyTorch {importlib.metadata.version('torch')}")
            except importlib.metadata.PackageNotFoundError:
                sys.exit(f"{sys.executable} has no PyTorch: run ./dev compare collectives")

    def measure(self, name: str) -> Times:
        if name == "gloo":
            return self._gloo()
        if name.startswith("mpi"):
            return self._mpi("vader" if name == "mpi-shm" else "tcp")
        memory = "registered" if name == "registered" else "user"
        return [self._gradwire("tcp" if name == "tcp" else "shm", memory, size) for size in self._args.sizes]

    def _binding(self, rank_variable: str) -> list[object]:
        if self._args.bind == "none":
            return []
        cores = " ".join(map(str, cores_in_order()))
        script = f'cores=({cores}); exec taskset -c "${{cores[{rank_variable} % ${{#cores[@]}}]}}" "$@"'
        return ["bash", "-c", script, "bind"]

    def _launcher(self) -> list[object]:
        return [self._args.bin / "gradwire", "run", "-n", self._args.ranks, "--"]

    def _gradwire(self, transport: str, memory: str, size: int) -> float:
        """With no warm-up and with buffers of this size, as the peers have it."""
        flags = ["-b", size, "-e", size, "-w", 0, "-a", 3, "--memory", memory, "--json"]
        bench = [self._args.bin / "gradwire-bench", "allreduce", *flags]
        command = [*self._launcher(), *self._binding("RANK"), *bench]
        return float(last_line_of(command, LIMIT_SECONDS, GRADWIRE_TRANSPORT=transport)["time_us"])

    def _mpi(self, transport: str) -> Times:
        settings = {
            "pml": "ob1",
            "btl": f"self,{transport}",
            "btl_tcp_if_include": "lo",
            "oob_tcp_if_include": "lo",
            "mpi_yield_when_idle": int(self._args.ranks > len(cores_in_order())),
        }
        command = ["mpirun", "-n", self._args.ranks, "--allow-run-as-root", "--oversubscribe"]
        command += ["--bind-to", "none"]
        for name, value in settings.items():
            command += ["--mca", name, value]
        return self._peer([*command, *self._binding("OMPI_COMM_WORLD_RANK"), self._scratch / "mpi"])

    def _gloo(self) -> Times:
        """Never bound: a call passes through several threads, which on one core wait for one another."""
        with tempfile.TemporaryDirectory() as folder:
            peer = [sys.executable, PEERS / "torch_allreduce.py", "--store", Path(folder, "store")]
            return self._peer([*self._launcher(), *peer], GLOO_SOCKET_IFNAME="lo")

    def _peer(self, command: list[object], **variables: str) -> Times:
        lines = output_of([*command, *self._args.sizes], LIMIT_SECONDS, **variables).splitlines()
        times = dict(line.split() for line in lines)
        return [float(times[str(size)]) for size in self._args.sizes]


def tables(sizes: list[int], medians: dict[str, Times]) -> str:
    labels = [size_name(size) for size in sizes]
    times = {
        TITLES[name]: dict(zip(labels, map(show_microseconds, medians[name]), strict=True))
        for name in medians
    }
    text = f"Microseconds:\n\n{table_of_columns(times)}"
    leads = {}
    for (ours, theirs), title in MATCHES.items():
        if ours in medians and theirs in medians:
            ratios = [slow / fast for slow, fast in zip(medians[theirs], medians[ours], strict=True)]
            leads[title] = {label: f"{ratio:.2f}" for label, ratio in zip(labels, ratios, strict=True)}
            leads[title]["**Geometric mean**"] = f"**{statistics.geometric_mean(ratios):.2f}**"
    return text + (f"\n\nThe peer's time over gradwire's:\n\n{table_of_columns(leads)}" if leads else "")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_bin(parser)
    parser.add_argument("--ranks", type=positive, default=2, help="default: %(default)s")
    parser.add_argument(
        "--sizes", type=float_bytes, nargs="+", default=ALLREDUCE_SIZES, help="bytes, such as 8 4K 1M"
    )
    parser.add_argument("--rounds", type=positive, default=7, help="default: %(default)s")
    parser.add_argument("--contenders", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument(
        "--bind", choices=["core", "none"], help="not for Gloo; default: core, if each rank can have its own"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="gets every round's times")
    parser.add_argument(
        "--chart",
        type=Path,
        metavar="FILE",
        help=f"SVG or PNG; default: {CHART.relative_to(ROOT)} if the other flags are at their defaults",
    )
    args = parser.parse_args()
    if args.ranks < 2:
        parser.error("--ranks must be at least 2")
    args.sizes = sorted(set(args.sizes))
    args.contenders = [name for name in TITLES if name in args.contenders]
    args.bind = args.bind or ("core" if args.ranks <= len(cores_in_order()) else "none")
    is_usual = (args.ranks, args.sizes, args.contenders, args.bind) == (
        2,
        ALLREDUCE_SIZES,
        list(TITLES),
        "core",
    )
    if is_usual and args.rounds >= parser.get_default("rounds"):
        args.chart = args.chart or CHART
    if args.chart and args.chart.suffix not in (".svg", ".png"):
        parser.error("--chart must end in .svg or .png")
    if args.chart and not any(name.startswith("mpi") for name in args.contenders):
        parser.error("--chart shows speeds against Open MPI, which --contenders leaves out")
    for file in (args.json, args.chart):
        if file and not file.parent.is_dir():
            parser.error(f"{file.parent} is not a folder")
    return args


def main() -> None:
    args = parse_arguments()
    exit_on_signals()
    with tempfile.TemporaryDirectory() as scratch:
        contenders = Contenders(args, Path(scratch))
        rounds = take_turns(
            {name: partial(contenders.measure, name) for name in args.contenders},
            args.rounds,
            lambda name, times: f"{name:10}" + "".join(f"{show_microseconds(time):>10}" for time in times),
        )
    medians = {
        name: [statistics.median(of_size) for of_size in zip(*times, strict=True)]
        for name, times in rounds.items()
    }
    ranks = f"{args.ranks} ranks, " + ("bound to cores but for Gloo's" if args.bind == "core" else "unbound")
    setting = "; ".join([ranks, processor(), *contenders.versions])
    print(f"\n{setting}. Medians of {args.rounds} rounds.\n\n{tables(args.sizes, medians)}")
    if args.json:
        results = {"setting": setting, "bytes": args.sizes, "time_us": medians, "rounds": rounds}
        args.json.write_text(json.dumps(results) + "\n")
    if args.chart:
        from allreduce_chart import draw  # only a chart needs matplotlib

        draw(args.chart, setting, args.sizes, medians)
        print(f"drew {args.chart}", file=sys.stderr)


if __name__ == "__main__":
    main()
