"""The comparisons with Open MPI, Gloo and iperf3, at their smallest. No test here judges speed."""

import json
import os
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from networking import needs_namespaces

SCRIPTS = Path(__file__).parents[2] / "benchmarks"

needs_mpi = pytest.mark.skipif(
    not (shutil.which("mpirun") and shutil.which("mpicc")),
    reason="needs Open MPI, which ./dev compare collectives installs",
)
needs_iperf = pytest.mark.skipif(
    not shutil.which("iperf3") or os.geteuid() != 0, reason="needs iperf3 and root"
)


@pytest.fixture
def compare(build, processes):
    def run(kind, arguments):
        return processes.run(
            [sys.executable, SCRIPTS / f"compare_{kind}.py", "--bin", build / "bin", *arguments.split()]
        )

    return run


def rows_of(process):
    """The cells after each label, in the last table that has it."""
    assert process.returncode == 0, process
    rows = [line[2:-2].split(" | ") for line in process.stdout.splitlines() if line.startswith("| ")]
    return {label: cells for label, *cells in rows}


@needs_mpi
def test_ratios_and_chart_follow_from_the_rounds(compare, tmp_path):
    results, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    flags = f"--contenders user mpi-shm --sizes 4K 8 --rounds 3 --json {results} --chart {chart}"
    rows = rows_of(compare("collectives", flags))
    rounds = json.loads(results.read_text())["rounds"]
    small, large = (
        sorted(times[size] for times in rounds["mpi-shm"])[1]
        / sorted(times[size] for times in rounds["user"])[1]
        for size in range(2)
    )
    assert (rows["8 B"], rows["4 KiB"]) == ([f"{small:.2f}"], [f"{large:.2f}"])
    assert float(rows["**Geometric mean**"][0].strip("*")) == pytest.approx((small * large) ** 0.5, abs=0.01)
    labels = set(ElementTree.parse(chart).getroot().itertext())
    assert {"Open MPI", "gradwire", "4 KiB", f"{large:.{2 if large < 0.1 else 1}f}"} <= labels


@needs_mpi
@pytest.mark.long
def test_all_contenders_run_with_eight_ranks(compare, tmp_path):
    results = tmp_path / "results.json"
    rows = rows_of(compare("collectives", f"--ranks 8 --sizes 8 --rounds 1 --json {results}"))
    assert len(rows["8 B"]) == 5
    rounds = json.loads(results.read_text())["rounds"]
    assert [time > 0 for [[time]] in rounds.values()] == [True] * 6


@needs_namespaces
@needs_iperf
def test_nothing_exceeds_the_rate_of_the_link(compare):
    rows = rows_of(
        compare("link", "--parts bandwidth --hosts 3 --rate 200mbit --sizes 2M --rounds 1 --seconds 1")
    )
    for label in ("iperf3, one way", "iperf3, all hosts sending", "Allreduce of 2 MiB"):
        assert 0 < float(rows[label][0].split()[0]) < 30  # 25 MB/s, and a burst


@needs_namespaces
@needs_iperf
@pytest.mark.long
def test_training_on_the_link_is_set_against_ddp(compare):
    rows = rows_of(compare("link", "--parts training --hosts 2 --compress int8 --rounds 1 --seconds 1"))
    ours, theirs = (float(rows[name][0].split()[0].replace(",", "")) for name in ("gradwire, int8", "DDP"))
    assert float(rows["gradwire, int8"][0].split()[-1].strip("*x")) == pytest.approx(ours / theirs, rel=0.05)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("collectives", "--sizes 6", "a multiple of 4"),
        ("collectives", "--ranks 1", "--ranks must be at least 2"),
        ("collectives", "--rounds 0", "--rounds: must be at least 1"),
        ("collectives", "--contenders user --chart out.svg", "--contenders leaves out"),
        ("link", "--hosts 1", "--hosts must be from 2"),
    ],
)
def test_bad_arguments_are_named(compare, kind, arguments, message):
    process = compare(kind, arguments)
    assert process.returncode == 2
    assert message in process.stderr
