"""The comparison runs, and its ratios follow from its times. No test judges speed."""

import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks/compare_python.py"


@pytest.mark.parametrize("part", ["allreduce", pytest.param("ddp", marks=pytest.mark.long), "trainer"])
def test_the_ratio_is_of_the_two_times(build, processes, part):
    flags = f"--parts {part} --rounds 1 --sizes 4K --models cnn --seconds 0.01".split()
    result = processes.run([sys.executable, SCRIPT, "--bin", build / "bin", *flags])
    assert result.returncode == 0, result
    yardstick, ours, ratio = (line.split(" | ")[1].split()[0] for line in result.stdout.splitlines()[-3:])
    expected = float(yardstick.replace(",", "")) / float(ours.replace(",", ""))
    shown = float(ratio.strip("*x%")) / (100 if "%" in ratio else 1)
    assert shown == pytest.approx(expected, rel=0.02, abs=0.06)
