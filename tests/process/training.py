"""What the tests of `gradwire train` share: small data sets, the command line, and readers for its output."""

import json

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


def rows_of(out):
    return [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def assert_all_fail(ranks, *texts):
    for rank in ranks:
        assert rank.returncode == 1, rank
        assert rank.stdout == "", rank
        for text in texts:
            assert text in rank.stderr, rank
