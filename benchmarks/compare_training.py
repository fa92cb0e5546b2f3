#!/usr/bin/env python3
"""Training speed and memory of gradwire and PyTorch DDP: two ranks of one thread, fp32, on the same work.

The contenders take turns within each round, so that a machine whose speed drifts treats them alike.
Progress goes to standard error, and a Markdown table of medians to standard output.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

RANKS = 2
GLOBAL_BATCH = 64 * RANKS
MODELS = ("mlp", "cnn")
PEER = Path(__file__).parent / "peers" / "torch_train.py"

Result = dict[str, Any]
Rounds = dict[str, list[Result]]  # by contender


def run(command: list[object], limit_seconds: float) -> Result:
    """The JSON on the last line of a command's output."""
    words = [str(word) for word in command]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    # Unlike subprocess's own timeout, this one sends SIGTERM, so that a launcher ends its workers.
    limited = ["timeout", "--foreground", "--verbose", "--kill-after=60", str(limit_seconds), *words]
    done = subprocess.run(limited, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(words)} ended with status {done.returncode}:\n{done.stderr}")
    result: Result = json.loads(done.stdout.splitlines()[-1])
    return result


def run_round(model: str, args: argparse.Namespace, rounds: Rounds) -> None:
    def measure(name: str, command: list[object]) -> float:
        result = run(command, limit_seconds=900 + 10 * args.seconds)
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
        speeds = [result["samples_per_s"] for result in rounds[name]]
        return f"{median(name):,.0f} ({min(speeds):,.0f} to {max(speeds):,.0f})"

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


def markdown(columns: dict[str, dict[str, str]]) -> str:
    labels = next(iter(columns.values()))
    rows = [["", *columns], ["---", *("---:" for _ in columns)]]
    rows += [[label, *(column[label] for column in columns.values())] for label in labels]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")),
        os.uname().machine,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of gradwire and gradwire-bench")
    parser.add_argument("--data", type=Path, required=True, help="the folder of Fashion-MNIST")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=4, help="of each measurement; default: %(default)s")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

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
    print(markdown({model: summarize(rounds) for model, rounds in results.items()}))


if __name__ == "__main__":
    main()
