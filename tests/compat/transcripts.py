"""Reads and runs a release's transcript.txt.

It has a paragraph for each case: "# TITLE", commands after "$ ", and the JSON lines that they print.
"""

import json
import math
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/transcript.txt"))


class Case(NamedTuple):
    release: Path
    script: str
    prints: list


def cases(*, of_python):
    for release in RELEASES:
        for paragraph in (release / "transcript.txt").read_text().split("\n\n"):
            title, *lines = paragraph.splitlines()
            script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
            case = Case(release, script, [json.loads(line) for line in lines if not line.startswith("$ ")])
            if ("python" in script) == of_python:
                marks = [pytest.mark.long] if title.endswith("(long)") else []
                yield pytest.param(case, id=f"{release.name}: {title[2:]}", marks=marks)


def make_weights(folder):
    """For a model that is too large to store, from the header that its weights had."""
    header = (folder / "tensors.json").read_bytes()
    random = np.random.RandomState(0)  # whose stream NumPy never changes
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for name, tensor in sorted(json.loads(header).items(), key=lambda each: each[1]["data_offsets"]):
            values = random.uniform(-1, 1, tensor["shape"])
            if values.ndim > 1:
                values *= math.sqrt(3 / values[0].size)
            else:
                values = values / 10 + name.endswith(("weight", "running_var"))
            file.write(np.asarray(values, {"F32": "<f4", "I64": "<i8"}[tensor["dtype"]]).tobytes())


def assert_holds(printed, stored):
    """Keys and items may have been added, and null stands for any value."""
    if isinstance(stored, dict):
        assert stored.keys() <= printed.keys()
        for key in stored:
            assert_holds(printed[key], stored[key])
    elif isinstance(stored, list):
        assert len(stored) <= len(printed)
        for each, expected in zip(printed, stored, strict=False):
            assert_holds(each, expected)
    elif isinstance(stored, float):
        assert printed == pytest.approx(stored, rel=1e-3)
    elif stored is not None:
        assert printed == stored


def check(case, build, processes, tmp_path):
    """Runs it in a copy of its release's folder."""
    folder = shutil.copytree(case.release, tmp_path / "release", symlinks=True)
    (folder / "built").symlink_to(build / "tests/compat" / case.release.name / "built")
    for header in folder.glob("files/*/tensors.json"):
        if f"files/{header.parent.name}" in case.script:
            make_weights(header.parent)
    path = os.pathsep.join([str(build / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    result = processes.run(["sh", "-ec", case.script], {"PATH": path}, cwd=folder)
    assert result.returncode == 0, result
    assert_holds([json.loads(line) for line in result.stdout.splitlines()], case.prints)
