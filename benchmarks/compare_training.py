#!/usr/bin/env python3
"""Training speed and memory of gradwire and PyTorch DDP: two ranks of one thread, fp32, on the same work.

The contenders take turns within each round, so that a machine whose speed drifts treats them alike.
Progress goes to standard error, and a Markdown table of medians to standard output.
"""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from comparing import (
    PEERS,
    Line,
    add_bin,
    exit_on_signals,
    last_line_of,
    positive,
    processor,
    spread,
    table_of_columns,
)

RANKS = 2
GLOBAL_BATCH = 64 * RANKS
MODELS = ("mlp", "cnn")
PEER = PEERS / "torch_train.py"

Rounds = dict[str, list[Line]]  # by contender


def run_round(model: str, args: argparse.Namespace, rounds: Rounds) -> None:
    def measure(name: str, command: list[object]) -> float:
        result = last_line_of(command, 900 + 10 * args.seconds, GLOO_SOCKET_IFNAME="lo")
        rounds[name].append(result)
        print(f"  {model}, {name}: {result['samples_per_s']:,.0f} samples/s", file=sys.stderr)
        return float(result["samples_per_s"])

    gradwire_run = [args.bin / "gradwire", "run", "-n", RANKS, "--"]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={RANKS}",
    ]
    timing = ["--threads", 1, "--seconds", args.seconds]

    measure("eager", [*torchrun, PEER, model, *timing])
    speed = measure(
        "gradwire", [*gradwire_run, args.bin / "gradwire-bench", "train", "--model", model, *timing, "--json"]
    )
    with tempfile.TemporaryDirectory() as out:
        steps = max(10, round(speed * args.seconds / GLOBAL_BATCH))
        flags = [
            "--model",
            model,
            "--data",
            args.data,
            "--out",
            out,
            "--optimizer",
            "adamw",
            "--batch",
            GLOBAL_BATCH,
            "--steps",
            steps,
            "--threads",
            1,
        ]
        measure("real data", [*gradwire_run, args.bin / "gradwire", "train", "--device", "cpu", *flags])
    measure("compiled", [*torchrun, PEER, model, *timing, "--compile"])


def summarize(rounds: Rounds) -> dict[str, str]:
    """One model's column of the table, by row."""

    def median(name: str, field: str = "samples_per_s") -> float:
        return float(statistics.median(result[field] for result in rounds[name]))

    def speed(name: str) -> str:
        return spread([result["samples_per_s"] for result in rounds[name]], 0)

    their_speed = max(median("eager"), median("compiled"))
    our_memory = median("gradwire", "peak_rss_mib")
    their_memory = min(median("eager", "peak_rss_mib"), median("compiled", "peak_rss_mib"))
    return {
        "gradwire, samples/s": speed("gradwire"),
        "DDP eager, samples/s": speed("eager"),
        "DDP compiled, samples/s": speed("compiled"),
        "**Speed against the faster DDP**": f"**{median('gradwire') / their_speed:.2f}x**",
        "gradwire, peak MiB a rank": f"{our_memory:.0f}",
        "The smaller DDP, peak MiB a rank": f"{their_memory:.0f}",
        "**Memory against the smaller DDP**": f"**{our_memory / their_memory:.0%}**",
        "`gradwire train` on real data, samples/s": speed("real data"),
        "**Share of the benchmark's speed**": f"**{median('real data') / median('gradwire'):.0%}**",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_bin(parser)
    parser.add_argument("--data", type=Path, required=True, help="the folder of Fashion-MNIST")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--rounds", type=positive, default=3, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=4, help="of each measurement; default: %(default)s")
    args = parser.parse_args()
    exit_on_signals()

    results: dict[str, Rounds] = {model: defaultdict(list) for model in args.models}
    for number in range(1, args.rounds + 1):
        print(f"round {number} of {args.rounds}", file=sys.stderr)
        for model, rounds in results.items():
            run_round(model, args, rounds)

    torch_version = results[args.models[0]]["eager"][0]["torch"]
    print(
        f"\n{RANKS} ranks of one thread, fp32, batch {GLOBAL_BATCH}; {processor()}; PyTorch {torch_version}."
    )
    print(f"Medians over rounds ({args.rounds} of {args.seconds:g} s), with the range.\n")
    print(table_of_columns({model: summarize(rounds) for model, rounds in results.items()}))


if __name__ == "__main__":
    main()
