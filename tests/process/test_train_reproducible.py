"""`gradwire train --reproducible`: runs are compared byte by byte."""

import json
from pathlib import Path

import numpy as np
import pytest
from model_folders import write_classes
from safetensors.numpy import load_file
from training import assert_all_fail, rows_of, summary_of, train, write_pictures


def arrays(folder):
    """An epoch's last batch is two micro-batches and a half."""
    return write_pictures(folder, train=208), []


def pictures(folder):
    return write_classes(folder, count=16), [
        "--picture-size",
        32,
        "--batch",
        36,
        "--val",
        0.25,
        "--optimizer",
        "sgd",
    ]


def text(folder):
    folder.write_bytes(Path(__file__).read_bytes()[:1000])
    size = ["--width", 64, "--layers", 2, "--heads", 2, "--length", 32]
    return folder, [*size, "--dropout", 0.1, "--batch", 10, "--val", 0.2]


CASES = {"mlp": arrays, "cnn": arrays, "resnet18": pictures, "gpt": text}


def on_two_hosts(rank):
    return {"GRADWIRE_HOST_ID": f"host{rank // 3}", "GRADWIRE_ALGORITHM": "two-level"}


def results_in(out):
    return (out / "model.safetensors").read_bytes(), rows_of(out)


def weights_in(out):
    return np.concatenate(
        [value.ravel() for _, value in sorted(load_file(out / "model.safetensors").items())]
    )


@pytest.fixture
def run(build, processes, tmp_path):
    """Trains into the folder `name`, and returns the ranks."""

    def job(name, model, data, *flags, workers=1, env=None):
        return processes.run_ranks(train(build, data, tmp_path / name, *flags, model=model), workers, env)

    return job


@pytest.mark.parametrize("model", CASES)
def test_workers_threads_and_transports_do_not_change_the_files(run, sanitizer, tmp_path, model):
    if sanitizer and model == "resnet18":
        pytest.skip("too slow under a sanitizer")
    data, flags = CASES[model](tmp_path / "data")
    flags += ["--reproducible", "--steps", 2 if model == "resnet18" else 5, "--clip-norm", 0.5]
    summary_of(run("alone", model, data, *flags, "--threads", 1))
    expected_model, expected_rows = results_in(tmp_path / "alone")

    recompute = ["--recompute"] if model in ("resnet18", "gpt") else []
    variants = [
        ("threads", 1, ["--threads", 3, *recompute], None),
        ("tcp", 2, ["--threads", 2], {"GRADWIRE_TRANSPORT": "tcp", "GRADWIRE_ALGORITHM": "ring"}),
        ("shm", 3, ["--strategy", "sharded"], {"GRADWIRE_TRANSPORT": "shm"}),
        ("idle workers", 5, ["--elastic"], on_two_hosts),
    ]
    for name, workers, own_flags, env in variants[::2] if model == "resnet18" else variants:
        summary = summary_of(run(name, model, data, *flags, *own_flags, workers=workers, env=env))
        assert summary["workers"] == workers
        saved_model, rows = results_in(tmp_path / name)
        assert rows == expected_rows, name
        is_same = saved_model == expected_model  # pytest would print megabytes
        assert is_same, name


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_the_model_is_that_of_ordinary_training_to_rounding(run, tmp_path, model):
    data, _ = arrays(tmp_path / "data")
    flags = ["--optimizer", "sgd", "--steps"]
    summary_of(run("start", model, data, *flags, 0))
    summary_of(run("ordinary", model, data, *flags, 6, workers=2))
    summary_of(run("reproducible", model, data, *flags, 6, "--reproducible", workers=3))
    start, ordinary, ours = (weights_in(tmp_path / name) for name in ("start", "ordinary", "reproducible"))
    # Rounding can tip a ReLU or a maximum the other way, so single weights may differ by more than it.
    assert np.linalg.norm(ours - ordinary) < 0.01 * np.linalg.norm(ordinary - start)


def test_a_resume_keeps_the_bits_or_is_refused(run, tmp_path):
    data = write_classes(tmp_path / "data")
    flags = ["--reproducible", "--picture-size", 12, "--batch", 10, "--decay", "none"]
    summary_of(run("alone", "cnn", data, *flags, "--epochs", 2))
    summary_of(run("resumed", "cnn", data, *flags, workers=3))
    flags += ["--resume", "--epochs", 2]
    for change, reason in [
        (["--lr", 0.1], "and now has AdamW(lr 0.1,"),
        (["--micro-batch", 5], "had micro_batch 3 and now has micro_batch 5"),
        (["--augmentation", "flip"], "/reproducible_run/augment/crop was true and is now false"),
        (["--freeze", "0.*"], "/reproducible_run/freeze was []"),
        (["--val", 0.25], "/reproducible_run/samples was 24 and is now 18"),
    ]:
        assert_all_fail(run("resumed", "cnn", data, *flags, *change), reason)
    summary_of(run("resumed", "cnn", data, *flags, workers=2))
    is_same = results_in(tmp_path / "resumed") == results_in(tmp_path / "alone")
    assert is_same

    # The folder is a model like any other, and what was recorded does not pass to the next run.
    summary_of(run("tuned", "cnn", data, "--init", tmp_path / "resumed", "--steps", 1))
    assert "reproducible_run" not in json.loads((tmp_path / "tuned/config.json").read_text())


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs a processor with AVX2")
def test_another_kind_of_processor_is_refused(run, tmp_path):
    data, _ = arrays(tmp_path / "data")
    older = {"ONEDNN_MAX_CPU_ISA": "SSE41"}
    flags = ["--reproducible", "--steps", 1, "--resume"]
    mixed = run("mixed", "mlp", data, *flags, workers=2, env=lambda rank: older if rank else {})
    assert_all_fail(mixed, "the instruction sets", "sse41")
    summary_of(run("moved", "mlp", data, *flags))
    assert_all_fail(run("moved", "mlp", data, *flags, env=older), "had the instruction sets", "sse41")
