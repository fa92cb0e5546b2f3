"""The check of the layering rules finds what it is meant to."""

import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / "scripts/check_layers.py"


@pytest.mark.parametrize(
    ("file", "include", "message"),
    [
        ("src/train/a.cpp", '"cluster/b.hpp"', "0 violations"),
        ("src/base/a.cpp", '"cluster/b.hpp"', "src/cluster is not below src/base"),
        ("transport/a.cpp", '"../src/cluster/b.hpp"', "src/cluster is not below transport"),
        ("src/nn/a.cpp", '"cluster/b.hpp"', "the compute wing must not know the network wing"),
        ("include/gradwire/ops.hpp", "<gradwire/communicator.hpp>", "the compute wing must not know"),
        ("bindings/python/a.cpp", "<gradwire/communicator.hpp>", "0 violations"),
        ("bindings/python/a.cpp", '"cluster/b.hpp"', "bindings/python sees only the public headers"),
        ("src/new/a.cpp", "<vector>", "belongs to no layer"),
    ],
)
def test_includes_are_judged(processes, tmp_path, file, include, message):
    for name in ("src/cluster/b.hpp", "include/gradwire/communicator.hpp", file):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#include {include}\n")
    result = processes.run([sys.executable, CHECK, file], cwd=tmp_path)
    assert message in result.stdout
    assert (result.returncode == 0) == (message == "0 violations")
