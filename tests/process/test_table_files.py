"""A saved sparse table, read from Python. rows_files_test.cpp shows that gradwire writes these bytes."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "compat/0.1/files/sparse-table-v1"


def test_python_reads_a_saved_table():
    safetensors = pytest.importorskip("safetensors")
    load_file = pytest.importorskip("safetensors.numpy").load_file
    with safetensors.safe_open(FOLDER / "manifest.safetensors", "np") as manifest:
        settings = manifest.metadata()
    assert (settings["gradwire_table"], settings["optimizer"], settings["steps"]) == ("1", "adagrad", "3")

    (part,) = map(load_file, FOLDER.glob("part-*.safetensors"))
    state = zip(part["stamps"].tolist(), part["optimizer/sum"].tolist(), strict=True)
    assert dict(zip(part["keys"].tolist(), state, strict=True)) == {7: (3, [2, 8]), 2**64 - 1: (2, [9, 16])}
    assert part["rows"].shape == (2, int(settings["width"]))
    assert [part[f"candidate_{field}"].tolist() for field in ("keys", "counts", "stamps")] == [[9], [1], [3]]
