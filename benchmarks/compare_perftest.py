#!/usr/bin/env python3
"""Bandwidth of gradwire's verbs transport against perftest's ib_write_bw, from rank 0 to rank 1.

Start it on both ranks, with any launcher that sets RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT. The two
contenders take turns on the same ports and GIDs, with the same number of messages of the same size.
Progress goes to standard error, and a Markdown table of medians to the standard output of rank 0.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from comparing import exit_on_signals, require, spread

PATIENCE_SECONDS = 300
PERFTEST_ATTEMPTS = 3
MIB = 1 << 20


@dataclass(frozen=True)
class End:
    """The port and GID that gradwire has chosen on one host."""

    adapter: str
    port: str
    gid: str
    is_roce: bool

    def sent_bytes(self) -> int:
        """By the port's own counter, which counts words of four bytes, or else by that of its interface."""
        folder = Path("/sys/class/infiniband", self.adapter, "ports", self.port)
        if (words := folder / "counters/port_xmit_data").exists():
            return 4 * int(words.read_text())
        interface = (folder / "gid_attrs/ndevs" / self.gid).read_text().strip()
        return int(Path("/sys/class/net", interface, "statistics/tx_bytes").read_text())


def ends_of(route: str) -> list[End]:
    """Those of the first path of a route, with that of rank 0 first."""
    found = re.findall(r"([^\s,]+):(\d+), GID (\d+) \(([^)]*)\)", route)
    if len(found) < 2:
        sys.exit(f"cannot tell the ports from gradwire's route: {route}")
    return [End(adapter, port, gid, "RoCE" in kind) for adapter, port, gid, kind in found[:2]]


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"waited {PATIENCE_SECONDS} s for {what}")
        time.sleep(0.05)


class Partner:
    """The other rank. The two meet at the rendezvous port while gradwire is not using it."""

    def __init__(self, rank: int) -> None:
        family, _, _, _, address = socket.getaddrinfo(
            os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"], socket.AF_INET, socket.SOCK_STREAM
        )[0]
        if rank == 0:
            # A host's own name may mean loopback there and a real address elsewhere.
            is_name = address[0] != os.environ["MASTER_ADDR"] and os.environ["MASTER_ADDR"] != "localhost"
            with socket.create_server(("" if is_name else address[0], address[1]), family=family) as listener:
                listener.settimeout(PATIENCE_SECONDS)
                self._socket = listener.accept()[0]
        else:
            wait_until(lambda: self._dial(address), "rank 0")
        self._socket.settimeout(PATIENCE_SECONDS)
        self._lines = self._socket.makefile()
        self.host: str = self._socket.getpeername()[0]

    def _dial(self, address: Any) -> bool:  # noqa: ANN401
        with contextlib.suppress(ConnectionRefusedError):
            self._socket = socket.create_connection(address, PATIENCE_SECONDS)
            return True
        return False

    def swap(self, **own: object) -> dict[str, Any]:
        """Tells the other rank something, and returns what that one tells."""
        self._socket.sendall(json.dumps(own).encode() + b"\n")
        theirs: dict[str, Any] = json.loads(self._lines.readline() or sys.exit("the other rank has ended"))
        return theirs


@contextlib.contextmanager
def started(command: list[object], variables: dict[str, str]) -> Iterator["subprocess.Popen[str]"]:
    words = [str(word) for word in command]
    with subprocess.Popen(
        words, env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(process: "subprocess.Popen[str]") -> str:
    return process.communicate(timeout=PATIENCE_SECONDS)[0]


def run_gradwire(args: argparse.Namespace, messages: int, end: End | None = None) -> dict[str, Any]:
    """Rank 0 gets the result. Given an end, gradwire keeps to that port, since perftest has only one."""
    sizes = ["-b", args.bytes, "-e", args.bytes, "-n", messages, "-w", 1]
    command = [args.bench, "p2p", "--memory", "registered", "--json", *sizes]
    variables = {"GRADWIRE_TRANSPORT": "verbs"} | (
        {"GRADWIRE_HCA": f"{end.adapter}:{end.port}"} if end else {}
    )
    with started(command, variables) as process:
        output = output_of(process)
    if process.returncode != 0:
        sys.exit(f"{shlex.join(map(str, command))} ended with status {process.returncode}")
    result: dict[str, Any] = json.loads(output or "{}")
    return result


def is_listening(port: int) -> bool:
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


class Perftest:
    """ib_write_bw with its own defaults. Its client sends, so rank 1 is the server."""

    def __init__(self, rank: int, partner: Partner, end: End, size: int, messages: int) -> None:
        self._rank, self._partner, self._end = rank, partner, end
        self._command: list[object] = [
            "ib_write_bw",
            "-d",
            end.adapter,
            "-i",
            end.port,
            "-s",
            size,
            "-n",
            messages,
        ]
        self._command += [
            "--CPU-freq",
            "--noPeak",
            "--output=bandwidth",
            *(["-x", end.gid] if end.is_roce else []),
        ]
        for flag, variable in (("--sl", "GRADWIRE_SERVICE_LEVEL"), ("--tclass", "GRADWIRE_TRAFFIC_CLASS")):
            if value := os.environ.get(variable):
                self._command.append(f"{flag}={int(value, 16 if 'x' in value.lower() else 10)}")

    def run(self, samples: list[tuple[float, int]] | None = None) -> float:
        """Bytes a second, on rank 0. `samples` gets the port's counter over time."""
        # perftest times itself by the cycle counter, and gives up if it cannot calibrate that on a busy host.
        for _ in range(PERFTEST_ATTEMPTS):
            speed = self._send(samples) if self._rank == 0 else self._serve()
            if max(speed, self._partner.swap(speed=speed)["speed"]) > 0:
                return speed
        sys.exit(f"{shlex.join(map(str, self._command))} gave no bandwidth in {PERFTEST_ATTEMPTS} attempts")

    def _serve(self) -> float:
        with socket.create_server(("127.0.0.1", 0)) as trial:
            port = trial.getsockname()[1]
        with started([*self._command, "-p", port], {}) as server:
            wait_until(lambda: server.poll() is not None or is_listening(port), "ib_write_bw to listen")
            if server.poll() is not None:
                sys.exit(f"ib_write_bw ended with status {server.returncode}:\n{output_of(server)}")
            self._partner.swap(port=port)
            self._partner.swap()  # the client has ended
        return 0

    def _send(self, samples: list[tuple[float, int]] | None) -> float:
        with started([*self._command, "-p", self._partner.swap()["port"], self._partner.host], {}) as client:

            def sample_until_the_end() -> bool:
                if samples is not None:
                    samples.append((time.monotonic(), self._end.sent_bytes()))
                return samples is None or client.poll() is not None

            if samples is not None:
                samples.clear()
            wait_until(sample_until_the_end, "ib_write_bw to end")
            figure = re.search(r"^\s*(\d+\.\d+)\s*$", output_of(client), re.MULTILINE)
        self._partner.swap()
        return float(figure[1]) * MIB if figure and client.returncode == 0 else 0


def steady_speed(samples: list[tuple[float, int]]) -> float | None:
    """Bytes a second of the wall clock while the counter was rising, if that was long enough to tell."""
    first, last = samples[0][1], samples[-1][1]
    margin = (last - first) / 50
    rising = [sample for sample in samples if first + margin < sample[1] < last - margin]
    return (rising[-1][1] - rising[0][1]) / (rising[-1][0] - rising[0][0]) if len(rising) > 2 else None


def megabytes(speeds: list[float]) -> str:
    return spread([speed / 1e6 for speed in speeds], 1)


def compare(rank: int, args: argparse.Namespace) -> None:
    trial = run_gradwire(args, 5)
    partner = Partner(rank)
    trial |= partner.swap(**trial)
    route = trial["route"].split("; ")[0]
    end = ends_of(route)[rank]
    share = 1 / len(trial["route"].split("; "))
    messages = max(5, round(args.seconds * share * trial["gigabytes_per_s"] * 1e9 / args.bytes))
    perftest = Perftest(rank, partner, end, args.bytes, messages)

    # In a run of its own, because reading the counter might slow perftest down.
    samples: list[tuple[float, int]] = []
    claimed = perftest.run(samples)

    theirs, ours = [], []
    for number in range(1, args.rounds + 1):
        theirs.append(perftest.run())
        result = run_gradwire(args, messages, end)
        if rank != 0:
            continue
        if result["route"] != route:
            sys.exit(f"gradwire went from {result['route']}, but perftest from {route}")
        ours.append(result["gigabytes_per_s"] * 1e9)
        print(
            f"round {number}: ib_write_bw {theirs[-1] / 1e6:,.1f} MB/s, gradwire {ours[-1] / 1e6:,.1f} MB/s",
            file=sys.stderr,
        )
    if rank != 0:
        return
    counted = steady_speed(samples)
    print(f"{messages:,} messages of {args.bytes:,} bytes from {route}.\n")
    print(f"| | MB/s, median and range of {args.rounds} rounds |\n| --- | ---: |")
    print(f"| `ib_write_bw` | {megabytes(theirs)} |\n| gradwire | {megabytes(ours)} |")
    ratio = statistics.median(ours) / statistics.median(theirs)
    print(f"| **gradwire against `ib_write_bw`** | **{ratio:.0%}** |\n")
    check = f"{counted / 1e6:,.1f} MB/s with headers" if counted else "too little to tell; raise --seconds"
    print(f"In a further run perftest reported {claimed / 1e6:,.1f} MB/s, and the port counted {check}.")


def main() -> None:
    built = Path(__file__).parents[1] / "build/bin/gradwire-bench"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--bench", default=built if built.exists() else "gradwire-bench", help="gradwire-bench's path"
    )
    parser.add_argument("--bytes", type=int, default=MIB, help="the size of a message")
    parser.add_argument(
        "--seconds", type=float, default=2, help="about how long each contender sends in a round"
    )
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if not (1 <= args.bytes <= 1 << 30 and 0 < args.seconds <= 60 and args.rounds >= 1):
        parser.error("--bytes must be 1 to 2^30, --seconds above 0 and at most 60, and --rounds at least 1")
    if os.environ.get("WORLD_SIZE") != "2" or not {"RANK", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        parser.error("start it on two ranks, with RANK, WORLD_SIZE=2, MASTER_ADDR and MASTER_PORT set")
    require(args.bench, "build it, or give --bench")
    require("ib_write_bw", "install perftest")
    exit_on_signals()
    try:
        compare(int(os.environ["RANK"]), args)
    except (OSError, subprocess.TimeoutExpired) as error:
        sys.exit(f"rank {os.environ['RANK']}: {error}")


if __name__ == "__main__":
    main()
