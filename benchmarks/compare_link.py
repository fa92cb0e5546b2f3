#!/usr/bin/env python3
"""gradwire on a slow link: large allreduces against iperf3, and the training of mlp against PyTorch DDP.

The hosts are network namespaces that scripts/netlab makes on this machine, which needs root. The contenders
take turns within each round. Progress goes to standard error, and Markdown tables to standard output.
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable
from functools import partial

from comparing import (
    PEERS,
    ROOT,
    add_bin,
    exit_on_signals,
    float_bytes,
    output_of,
    positive,
    processor,
    require,
    size_name,
    spread,
    table_of_columns,
    take_turns,
)

LIMIT_SECONDS = 900
COMPRESSIONS = ("none", "bf16", "int8")

Contenders = dict[str, Callable[[], float]]


class Lab:
    def __init__(self, args: argparse.Namespace, hosts: int) -> None:
        self._args, self._hosts = args, hosts

    def bandwidth(self) -> Contenders:
        """In 10^6 bytes a second. The first is the yardstick."""
        return {
            "iperf3, one way": partial(self._iperf, senders=1),
            "iperf3, all hosts sending": partial(self._iperf, senders=self._hosts),
        } | {f"Allreduce of {size_name(size)}": partial(self._allreduce, size) for size in self._args.sizes}

    def training(self) -> Contenders:
        """In samples a second. The first is the yardstick."""
        ours = [self._args.bin / "gradwire-bench", "train", "--model", "mlp", "--device", "cpu", "--json"]
        return {"DDP": partial(self._train, sys.executable, PEERS / "torch_train.py", "mlp")} | {
            f"gradwire, {kind}": partial(self._train, *ours, "--compress", kind)
            for kind in self._args.compress
        }

    def _figures(self, field: str, *command: object) -> list[float]:
        netlab = [ROOT / "scripts/netlab", self._hosts, self._args.rate, *command]
        output = output_of(netlab, LIMIT_SECONDS, NETLAB_TIMEOUT=str(LIMIT_SECONDS), GRADWIRE_TRANSPORT="tcp")
        return [json.loads(line)[field] for line in output.splitlines()]

    def _iperf(self, senders: int) -> float:
        command = [sys.executable, PEERS / "iperf_ring.py", senders, self._args.seconds]
        return statistics.mean(self._figures("bytes_per_s", *command)) / 1e6

    def _allreduce(self, size: int) -> float:
        """Bus bandwidth by the slowest rank: a call may return with bytes still on their way."""
        flags = ["-b", size, "-e", size, "-n", 3, "-w", 1, "-a", 3, "--json"]
        (microseconds,) = self._figures("time_us", self._args.bin / "gradwire-bench", "allreduce", *flags)
        return size / microseconds * 2 * (self._hosts - 1) / self._hosts

    def _train(self, *command: object) -> float:
        return self._figures("samples_per_s", *command, "--threads", 1, "--seconds", self._args.seconds)[-1]


def compare(
    args: argparse.Namespace, part: Callable[[Lab], Contenders], title: str, digits: int, ratio: str
) -> str:
    columns = {}
    for hosts in args.hosts:
        print(f"{part.__name__}, {hosts} hosts", file=sys.stderr)
        figures = take_turns(
            part(Lab(args, hosts)), args.rounds, lambda name, figure: f"{name}: {figure:,.{digits}f}"
        )
        yardstick = statistics.median(next(iter(figures.values())))
        columns[f"{hosts} hosts"] = {
            name: f"{spread(values, digits)}, **{ratio.format(statistics.median(values) / yardstick)}**"
            for name, values in figures.items()
        }
    return f"\n{title}:\n\n{table_of_columns(columns)}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_bin(parser)
    parser.add_argument(
        "--parts", nargs="+", choices=["bandwidth", "training"], default=["bandwidth", "training"]
    )
    parser.add_argument("--hosts", type=int, nargs="+", default=[2, 4], help="default: 2 4")
    parser.add_argument("--rate", default="1gbit", help="of each host, as tc spells it; default: %(default)s")
    parser.add_argument(
        "--sizes", type=float_bytes, nargs="+", default=[16 << 20, 64 << 20], help="default: 16M 64M"
    )
    parser.add_argument("--compress", nargs="+", choices=COMPRESSIONS, default=COMPRESSIONS)
    parser.add_argument("--rounds", type=positive, default=3, help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=positive, default=2, help="of iperf3 and training; default: %(default)s"
    )
    args = parser.parse_args()
    if not all(2 <= hosts <= 254 for hosts in args.hosts):
        parser.error("--hosts must be from 2 to 254")
    return args


def main() -> None:
    args = parse_arguments()
    if os.geteuid() != 0:
        sys.exit("scripts/netlab needs root")
    require(args.bin / "gradwire-bench", "run ./dev build, or give --bin")
    require("tc", "install iproute2")
    exit_on_signals()
    tables = []
    if "bandwidth" in args.parts:
        require("iperf3", "install iperf3")
        title = "MB/s a host (bus bandwidth for an allreduce), and the share of iperf3 one way"
        tables.append(compare(args, Lab.bandwidth, title, 1, "{:.1%}"))
    if "training" in args.parts:
        title = "Samples a second of mlp, with one thread and 64 samples a host, and the speed against DDP"
        tables.append(compare(args, Lab.training, title, 0, "{:.2f}x"))
    print(f"\nLinks of {args.rate}; {processor()}. Medians of {args.rounds} rounds, with the range.")
    print("\n".join(tables))


if __name__ == "__main__":
    main()
