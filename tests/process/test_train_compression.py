"""`--compress`, in `gradwire train` and `gradwire-bench train`."""

from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file
from training import files_in, summary_of, train, write_pictures

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
MLP_PARAMETERS = 1_863_690


@pytest.fixture
def run(build, processes, tmp_path):
    """Trains with plain SGD at a constant rate, and returns the run's folder."""
    data = write_pictures(tmp_path / "data", side=12)

    def to_the_end(name, workers, *flags, servers=0):
        settings = ("--optimizer", "sgd", "--momentum", 0, "--decay", "none", "--batch", 32)
        command = train(build, data, tmp_path / name, *settings, *flags)
        assert summary_of(processes.run_ranks(command, workers, servers=servers))["pushed_bytes"] == 0
        return tmp_path / name

    return to_the_end


def test_the_checkpoint_holds_what_int8_left_out_of_a_step(run):
    exact = load_file(run("exact", 3, "--steps", 1, "--lr", 1) / "model.safetensors")
    # A job with servers would otherwise take the strategy ps.
    out = run("int8", 3, "--steps", 1, "--lr", 1, "--compress", "int8", servers=1)
    saved = load_file(out / "checkpoint.safetensors")

    with safe_open(out / "checkpoint.safetensors", "numpy") as file:
        assert file.metadata()["gradwire_checkpoint"] == "3"
    for name, weights in exact.items():
        rows = saved[f"residual/{name}"]
        assert rows.shape == (3, weights.size)
        assert np.abs(rows).max() > 1e-6
        assert np.abs(saved[f"model/{name}"].ravel() - rows.sum(0) - weights.ravel()).max() < 1e-7


@pytest.mark.parametrize("code", ["bf16", "int8"])
def test_a_further_save_and_a_resume_change_no_bit(run, code):
    unbroken = files_in(run("unbroken", 3, "--steps", 5, "--compress", code))
    run("broken", 3, "--steps", 2, "--compress", code)
    resumed = files_in(run("broken", 3, "--steps", 5, "--compress", code, "--resume"))
    assert resumed["model.safetensors"] == unbroken["model.safetensors"]


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        (["--compress", "int4"], "int8"),
        (["--compress", "int8", "--strategy", "ps"], "--compress applies to --strategy allreduce alone"),
        (["--compress", "bf16", "--async"], "--compress applies to --strategy allreduce alone"),
    ],
)
def test_flags_that_cannot_work_are_refused(build, processes, tmp_path, flags, text):
    process = processes.run(train(build, tmp_path, tmp_path / "run", *flags))
    assert process.returncode != 0
    assert text in process.stderr


@pytest.mark.parametrize(("code", "bytes_each"), [("bf16", 2), ("int8", 1)])
def test_the_benchmark_counts_the_bytes_of_a_step(build, processes, code, bytes_each):
    command = [build / "bin/gradwire-bench", "train", "--model", "mlp", "--seconds", 0, "--json"]
    result = summary_of(processes.run_ranks([*command, "--compress", code], 2, {"GRADWIRE_TRANSPORT": "tcp"}))
    assert result["compress"] == code
    assert 1 <= result["sent_bytes_per_step"] / (bytes_each * MLP_PARAMETERS) < 1.02


@pytest.mark.long
@pytest.mark.skipif(not FASHION_MNIST.exists(), reason="needs Debian's dataset-fashion-mnist")
@pytest.mark.parametrize("workers", [2, 4])
def test_int8_ends_within_half_a_point_on_fashion_mnist(build, sanitizer, processes, tmp_path, workers):
    if sanitizer:
        pytest.skip("whole epochs are too slow under a sanitizer")

    def accuracy(code):
        flags = ("--epochs", 3, "--compress", code)
        command = train(build, FASHION_MNIST, tmp_path / code, *flags, model="mlp")
        return summary_of(processes.run_ranks(command, workers, timeout=900))["test_accuracy"]

    exact = accuracy("none")
    assert exact > 0.87
    assert accuracy("int8") == pytest.approx(exact, abs=0.005)
