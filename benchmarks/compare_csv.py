#!/usr/bin/env python3
"""Reading made-up CSV files on one core: all of open_csv against pandas.read_csv, which only parses.

The contenders take turns within each round. Progress goes to standard error, and a Markdown table of medians
to standard output.
"""

import argparse
import importlib.metadata
import random
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from comparing import (
    PEERS,
    add_bin,
    exit_on_signals,
    last_line_of,
    positive,
    processor,
    require,
    table_head,
    table_row,
    take_turns,
)

COLUMNS = 20
LIMIT_SECONDS = 600
BLOCK_BYTES = 2_000_000


def word(column: int) -> str:
    """Of 5 to 5,000 different ones a column, and some far more common than others."""
    number = int(5 * 10 ** (column % 4) * random.random() ** 3)
    return f"{('north', 'private', 'self-employed')[number % 3]}{number}"


FIELDS: dict[str, Callable[[int], str]] = {
    "short decimals": lambda column: f"{random.gauss(0, 10 ** (column % 4)):.{column % 5}f}",
    "17-digit floats": lambda _: repr(random.gauss(0, 1)),
    "small integers": lambda _: str(random.randrange(256)),
    "words": word,
}


def block_of(field: Callable[[int], str]) -> list[str]:
    random.seed(0)
    rows, size = [], 0
    while size < BLOCK_BYTES:
        rows.append(",".join([*map(field, range(COLUMNS)), random.choice(["yes", "no"])]) + "\n")
        size += len(rows[-1])
    return rows


def write_table(file: Path, block: list[str], megabytes: int) -> int:
    """Repeats the block, and returns the number of rows."""
    repeats = max(1, megabytes * 1_000_000 // BLOCK_BYTES)
    with file.open("w") as output:
        output.write(",".join([*(f"c{column}" for column in range(COLUMNS)), "label"]) + "\n")
        output.writelines(["".join(block)] * repeats)
    return repeats * len(block)


def compare(args: argparse.Namespace, file: Path, rows: int) -> list[str]:
    commands: dict[str, list[object]] = {
        "pandas": [sys.executable, PEERS / "pandas_read.py", file],
        "gradwire": [args.bin / "gradwire-bench", "csv", file, "--label", "label"],
    }
    rounds = take_turns(
        {name: partial(last_line_of, command, LIMIT_SECONDS) for name, command in commands.items()},
        args.rounds,
        lambda name, line: f"{name}: {line[args.clock]:.3f} s",
    )
    if any(line["rows"] != rows for lines in rounds.values() for line in lines):
        sys.exit(f"a contender has not read all {rows} rows: {rounds}")

    def medians(key: str) -> list[float]:
        return [statistics.median(line[key] for line in lines) for lines in rounds.values()]

    theirs, ours = (file.stat().st_size / 1e6 / seconds for seconds in medians(args.clock))
    peaks = (f"{peak:.0f}" for peak in medians("peak_rss_mib"))
    return [f"{theirs:.0f}", f"{ours:.0f}", f"**{ours / theirs:.1f}x**", *peaks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_bin(parser)
    parser.add_argument("--megabytes", type=positive, nargs="+", default=[20, 200], help="default: 20 200")
    parser.add_argument("--rounds", type=positive, default=3, help="default: %(default)s")
    parser.add_argument(
        "--clock",
        choices=["seconds", "cpu_seconds"],
        default="seconds",
        help="the latter suits a busy machine",
    )
    args = parser.parse_args()
    require(args.bin / "gradwire-bench", "run ./dev build, or give --bin")
    exit_on_signals()

    lines = [
        table_head("Fields", "MB", "pandas, MB/s", "gradwire, MB/s", "Speed", "pandas, MiB", "gradwire, MiB")
    ]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "table.csv")
        for name, field in FIELDS.items():
            block = block_of(field)
            for megabytes in args.megabytes:
                print(f"{name}, {megabytes} MB", file=sys.stderr)
                lines.append(
                    table_row(name, megabytes, *compare(args, file, write_table(file, block, megabytes)))
                )
    print(
        f"\n{processor()}; pandas {importlib.metadata.version('pandas')}. Medians of {args.rounds} rounds.\n"
    )
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
