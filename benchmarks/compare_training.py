#!/usr/bin/env python3
"""Training speed and memory of gradwire and PyTorch DDP: two ranks of one thread, on the same work.

The contenders take turns within each round, so that a machine whose speed drifts treats them alike.
Progress goes to standard error, and for each precision a Markdown table of medians to standard output.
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
MODELS = ("mlp", "cnn", "resnet18", "gpt")
PRECISIONS = ("fp32", "bf16")
TAKE_FASHION_MNIST = ("mlp", "cnn")
PEER = PEERS / "torch_train.py"

Rounds = dict[str, list[Line]]  # by contender


def run_round(model: str, precision: str, args: argparse.Namespace, rounds: Rounds) -> None:
    def measure(name: str, command: list[object]) -> Line:
        result = last_line_of(command, 900 + 10 * args.seconds, GLOO_SOCKET_IFNAME="lo")
        rounds[name].append(result)
        print(f"  {model}, {precision}, {name}: {result['samples_per_s']:,.0f} samples/s", file=sys.stderr)
        return result

    gradwire_run = [args.bin / "gradwire", "run", "-n", RANKS, "--"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    timing = ["--threads", 1, "--seconds", args.seconds]
    peer = [*torchrun, f"--nproc-per-node={RANKS}", PEER, model, *timing]
    if precision == "bf16":
        peer.append("--bf16")
    ours = ["train", "--model", model, "--precision", precision]

    measure("eager", peer)
    result = measure(
        "gradwire", [*gradwire_run, args.bin / "gradwire-bench", *ours, *timing, "--ceiling", "--json"]
    )
    if result["precision"] != precision:
        sys.exit(f"this processor has no instructions for {precision}")
    if model in TAKE_FASHION_MNIST:
        with tempfile.TemporaryDirectory() as out:
            steps = max(10, round(result["samples_per_s"] * args.seconds / result["batch"]))
            flags = ["--data", args.data, "--out", out, "--optimizer", "adamw", "--device", "cpu"]
            sizes = ["--batch", result["batch"], "--steps", steps, "--threads", 1]
            measure("real data", [*gradwire_run, args.bin / "gradwire", *ours, *flags, *sizes])
    measure("compiled", [*peer, "--compile"])


def summarize(model: str, rounds: Rounds) -> dict[str, str]:
    """One model's column of the table, by row."""

    def median(name: str, field: str = "samples_per_s") -> float:
        return float(statistics.median(result[field] for result in rounds[name]))

    def speed(name: str) -> str:
        return spread([result["samples_per_s"] for result in rounds[name]], 0)

    their_speed = max(median("eager"), median("compiled"))
    gflop_a_sample = last_line_of([sys.executable, PEER, model, "--count"], 300)["gflop_a_sample"]
    ceiling = RANKS * median("gradwire", "product_gflops") / gflop_a_sample
    shares = (median("gradwire") / ceiling, their_speed / ceiling)
    our_memory = median("gradwire", "peak_rss_mib")
    their_memory = min(median("eager", "peak_rss_mib"), median("compiled", "peak_rss_mib"))
    real_share = f"{median('real data') / median('gradwire'):.0%}" if rounds["real data"] else ""
    return {
        "gradwire, samples/s": speed("gradwire"),
        "DDP eager": speed("eager"),
        "DDP compiled": speed("compiled"),
        "**Speed against the faster DDP**": f"**{median('gradwire') / their_speed:.2f}x**",
        "Share of the ceiling, gradwire and DDP": ", ".join(f"{share:.0%}" for share in shares),
        "Peak MiB a rank, gradwire and the smaller DDP": f"{our_memory:.0f}, {their_memory:.0f}",
        "`gradwire train` on real data, against the benchmark": real_share,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_bin(parser)
    parser.add_argument("--data", type=Path, required=True, help="the folder of Fashion-MNIST")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS[:1])
    parser.add_argument("--rounds", type=positive, default=3, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=4, help="of each measurement; default: %(default)s")
    args = parser.parse_args()
    exit_on_signals()

    results: dict[str, dict[str, Rounds]] = {
        precision: {model: defaultdict(list) for model in args.models} for precision in args.precisions
    }
    for number in range(1, args.rounds + 1):
        print(f"round {number} of {args.rounds}", file=sys.stderr)
        for precision, by_model in results.items():
            for model, rounds in by_model.items():
                run_round(model, precision, args, rounds)

    torch_version = results[args.precisions[0]][args.models[0]]["eager"][0]["torch"]
    print(f"\n{RANKS} ranks of one thread; {processor()}; PyTorch {torch_version}.")
    print(f"Medians over rounds ({args.rounds} of {args.seconds:g} s), with the range.")
    for precision, by_model in results.items():
        print(f"\n{precision}:\n")
        print(table_of_columns({model: summarize(model, rounds) for model, rounds in by_model.items()}))


if __name__ == "__main__":
    main()
