"""Runs libFuzzer on each target in turn. `./dev test --fuzz` builds it and calls this.

What it learns stays in BUILD/corpus for the next run. An input that fails is left in BUILD/findings: fix the
parser, and move the input to tests/fuzz/findings, under a name that starts with the target's and a dash.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from seeds import TARGETS, findings_of, write_seeds

LIMITS = ["-max_len=4096", "-timeout=30", "-malloc_limit_mb=128", "-rss_limit_mb=1024"]


def survives(target, build, seconds):
    corpus = build / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    (build / "findings").mkdir(exist_ok=True)
    write_seeds(target, corpus)
    for finding in findings_of(target):
        shutil.copy(finding, corpus)

    command = [build / "tests/fuzzer", f"--{target}", *LIMITS, f"-max_total_time={seconds}", "-print_funcs=0"]
    command += [f"-artifact_prefix={build}/findings/{target}-", corpus]
    # In memory, since the project's writers wait for the disk.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        variables = {"PATH": os.environ["PATH"], "TMPDIR": folder, "UBSAN_OPTIONS": "print_stacktrace=1"}
        variables["ASAN_OPTIONS"] = "quarantine_size_mb=32"
        variables["ASAN_SYMBOLIZER_PATH"] = shutil.which("llvm-symbolizer") or ""
        run = subprocess.run(command, env=variables, stderr=subprocess.PIPE, text=True, errors="replace")

    if run.returncode == 0:
        inputs, edges = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", run.stderr).groups()
        print(f"{target:16} {int(inputs):>11,} inputs {int(edges):>7,} edges", flush=True)
    else:
        print(f"{target:16} FAILED", re.split(r"(?m)^#\d+\t.*\n", run.stderr)[-1], sep="\n", flush=True)
    return run.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("seconds", type=int, nargs="?", default=60, help="for each target")
    parser.add_argument("targets", nargs="*", default=TARGETS)
    args = parser.parse_args()
    if args.seconds < 1 or not set(args.targets) <= set(TARGETS):
        parser.error(f"give at least one second, and targets among {', '.join(TARGETS)}")
    failed = [target for target in args.targets if not survives(target, args.build, args.seconds)]
    return f"findings in {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
