"""What the tests of `gradwire train` share: small data sets, the command line, and readers for its output."""

import json
import re
from pathlib import Path

import numpy as np


def write_pictures(folder, train=96, test=50, side=28):
    """Ten classes of noisy pictures, each brighter in one row. Returns the folder."""
    folder.mkdir()
    random = np.random.default_rng(0)
    for split, count in (("train", train), ("test", test)):
        labels = np.arange(count) % 10
        pictures = random.integers(0, 128, (count, side, side), dtype=np.uint8)
        pictures[np.arange(count), labels % side] += 100
        np.save(folder / f"x_{split}.npy", pictures)
        np.save(folder / f"y_{split}.npy", labels)
    return folder


def train(build, data, out, *flags, model="cnn"):
    return [build / "bin/gradwire", "train", "--model", model, "--data", data, "--out", out, *flags]


def summary_of(ranks):
    """The final JSON line of a job that ended well."""
    for rank in ranks:
        assert rank.returncode == 0, rank
    return json.loads(ranks[0].stdout.splitlines()[-1])


def assert_same_weights(actual, expected, tolerance):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(
            actual[name], values, atol=tolerance, rtol=0, equal_nan=False, err_msg=name
        )


def rows_of(out):
    """Without those of usage, whose timings differ from run to run."""
    return list(map(json.loads, repeatable_content(out / "metrics.jsonl").splitlines()))


def usage_of(out):
    rows = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return [row["usage"] for row in rows if "usage" in row]


def repeatable_content(file):
    content = file.read_bytes()
    return re.sub(rb'\{"step":\d+,"usage":\{.*\n', b"", content) if file.name == "metrics.jsonl" else content


def saved_step(out):
    if not (out / "checkpoint.safetensors").exists():
        return 0
    # From one open file: the running job may replace it at any moment.
    with (out / "checkpoint.safetensors").open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    return json.loads(header["__metadata__"]["progress"])["steps"]


def files_in(folder, events=False):
    """All that is in it, hidden or not. A folder's content is None. Event files tell the time of day."""
    return {
        str(path.relative_to(folder)): repeatable_content(path) if path.is_file() else None
        for path in folder.rglob("*")
        if events or "tfevents" not in path.name
    }


def is_stopped(pid):
    """Whether all its threads are, which takes until each has left the disk."""
    try:
        stats = [(thread / "stat").read_text() for thread in Path(f"/proc/{pid}/task").iterdir()]
    except (FileNotFoundError, ProcessLookupError):  # a thread has just ended
        return False
    return all(stat.rpartition(")")[2].split()[0] == "T" for stat in stats)


def assert_all_fail(ranks, *texts):
    for rank in ranks:
        assert rank.returncode == 1, rank
        assert rank.stdout == "", rank
        for text in texts:
            assert text in rank.stderr, rank
