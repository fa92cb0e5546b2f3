#!/usr/bin/env python3
"""Draws the results of compare_collectives.py as speeds against Open MPI on the same transport."""

import argparse
import json
from pathlib import Path

import matplotlib
from comparing import size_name
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# The background is clear, so all colours are of a middle lightness that shows on white and on black.
INK = "#7a828c"

# title: (the contender that counts as 1, the bars' labels and colours)
PANELS = {
    "Shared memory": (
        "mpi-shm",
        {
            "mpi-shm": ("Open MPI", "#9aa1a9"),
            "user": ("gradwire", "#2f81f7"),
            "registered": ("gradwire, registered", "#1fa588"),
        },
    ),
    "TCP": (
        "mpi-tcp",
        {"gloo": ("Gloo", "#d9822b"), "mpi-tcp": ("Open MPI", "#9aa1a9"), "tcp": ("gradwire", "#2f81f7")},
    ),
}

STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "svg.fonttype": "none",
    "svg.hashsalt": "gradwire",  # the same figures give the same file
    **dict.fromkeys(["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
}


def duration(microseconds: float) -> str:
    value, unit = (microseconds, "µs") if microseconds < 1000 else (microseconds / 1000, "ms")
    return f"{value:.{2 if value < 1 else 1 if value < 10 else 0}f} {unit}"


def draw_panel(axes: Axes, title: str, sizes: list[int], times: dict[str, list[float]]) -> None:
    yardstick, bars = PANELS[title]
    names = [name for name in bars if name in times]
    width = 0.87 / len(names)
    for place, name in enumerate(names):
        label, colour = bars[name]
        speeds = [base / own for base, own in zip(times[yardstick], times[name], strict=True)]
        centres = [group + (place - (len(names) - 1) / 2) * width for group in range(len(sizes))]
        drawn = axes.bar(centres, speeds, width * 0.92, label=label, color=colour)
        if name != yardstick:
            axes.bar_label(drawn, [f"{speed:.{2 if speed < 0.1 else 1}f}" for speed in speeds], fontsize=7.5)
    ticks = [
        f"{size_name(size)}\n{duration(time)}" for size, time in zip(sizes, times[yardstick], strict=True)
    ]
    axes.set_xticks(range(len(sizes)), ticks)
    axes.set_xlabel("Size, and Open MPI's time")
    axes.set_yticks([])
    axes.tick_params(length=0)
    axes.margins(x=0.01, y=0.2)
    axes.spines[["top", "left", "right"]].set_visible(False)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.legend(loc="upper left", ncols=3, frameon=False, borderaxespad=0, handlelength=1, columnspacing=1)


def draw(file: Path, setting: str, sizes: list[int], times: dict[str, list[float]]) -> None:
    titles = [title for title, (yardstick, _) in PANELS.items() if yardstick in times]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(9, 3.3), layout="constrained")
        panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
        for axes, title in zip(panels, titles, strict=True):
            draw_panel(axes, title, sizes, times)
        figure.suptitle("Allreduce speed as a multiple of Open MPI's (higher is faster)", fontsize=11)
        figure.supxlabel(setting, fontsize=7.5)
        figure.savefig(file, transparent=True, dpi=150, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="what compare_collectives.py --json has written")
    parser.add_argument("chart", type=Path, help="an SVG or PNG file to write")
    args = parser.parse_args()
    results = json.loads(args.results.read_text())
    if not any(yardstick in results["time_us"] for yardstick, _ in PANELS.values()):
        parser.error(f"{args.results} has no times of Open MPI")
    draw(args.chart, results["setting"], results["bytes"], results["time_us"])


if __name__ == "__main__":
    main()
