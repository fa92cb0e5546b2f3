"""What `gradwire train` prints and writes, and what it makes of bad input."""

import contextlib
import json
import os
import pty
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file
from training import (
    assert_all_fail,
    assert_same_weights,
    files_in,
    rows_of,
    summary_of,
    train,
    write_pictures,
)


@pytest.fixture
def data(tmp_path):
    return write_pictures(tmp_path / "data", side=12)


def test_summary_files_and_plain_progress(build, processes, data, out):
    ranks = processes.run_ranks(train(build, data, out, "--epochs", 2, "--batch", 40), 2)
    summary, rows = summary_of(ranks), rows_of(out)

    assert summary.pop("samples_per_s") > 0
    assert summary == {
        "steps": 6,
        "loss": rows[-1]["train"]["loss"],
        "test_accuracy": rows[-1]["test"]["metrics"]["accuracy"],
        "test_loss": rows[-1]["test"]["loss"],
        "initial_test_loss": None,
        **dict.fromkeys(["test_auc", "test_rmse", "test_r2"]),
        "workers": 2,
        "servers": 0,
        "pushed_bytes": 0,
        "transport": "shm",
        "device": "cpu",
        "stopped": False,
    }
    assert [(row["step"], row.get("samples")) for row in rows[:4]] == [(1, 40), (2, 40), (3, 16), (3, None)]
    assert set(files_in(out)) == {
        ".gradwire-run.json",
        "checkpoint.safetensors",
        "checkpoint.step-3.safetensors",
        "config.json",
        "metrics.jsonl",
        "model.safetensors",
    }

    config, pixels = json.loads((out / "config.json").read_text()), np.load(data / "x_train.npy") / 255
    assert config == {
        "model": "cnn",
        "input": [1, 12, 12],
        "labels": [str(label) for label in range(10)],
        "preprocessing": pytest.approx(
            {"scale": 1 / 255, "mean": pixels.mean(), "deviation": pixels.std()}, rel=1e-4
        ),
    }
    assert "epoch 2: train loss" in ranks[0].stderr
    assert not {"\r", "\x1b"} & set(ranks[0].stderr)
    assert ranks[1].stdout + ranks[1].stderr == ""


def test_terminal_gets_a_bar(build, processes, data, out):
    screen, terminal = pty.openpty()
    process = processes.run(train(build, data, out, "--batch", 48), {"TERM": "xterm"}, stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), os.fdopen(screen, "rb", buffering=0) as reader:
        while chunk := reader.read(4096):
            shown += chunk
    assert summary_of([process])["steps"] == 2
    assert b"\r[#######       ] step 1/2" in shown


def test_ranks_share_the_cores(build, processes, data, out):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    ranks = processes.run_ranks(["taskset", "-c", cores, *train(build, data, out)], 2)
    assert "with 2 workers of 1 thread\n" in ranks[0].stderr


def test_workers_on_two_hosts_train_the_same_model(build, processes, data, tmp_path):
    flags = ["--optimizer", "sgd", "--momentum", 0, "--batch", 7, "--steps", 15]
    summary_of([processes.run(train(build, data, tmp_path / "one", *flags))])
    command = train(build, data, tmp_path / "three", *flags)
    ranks = processes.run_ranks(command, 3, env=lambda rank: {"GRADWIRE_HOST_ID": f"host{rank // 2}"})
    assert summary_of(ranks)["transport"] == "shm+tcp"
    one, three = (load_file(tmp_path / name / "model.safetensors") for name in ("one", "three"))
    assert_same_weights(three, one, 1e-5)


def test_freeze(build, processes, data, tmp_path):
    for name, flags in {"start": ["--steps", 0], "end": ["--freeze", "0.*", "--freeze", "*.bias"]}.items():
        summary_of([processes.run(train(build, data, tmp_path / name, *flags))])
    start, end = (load_file(tmp_path / name / "model.safetensors") for name in ("start", "end"))
    assert {name for name in start if (start[name] != end[name]).any()} == {
        "3.weight",
        "7.weight",
        "9.weight",
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--precision fp16", "'fp16' is not available"),
        ("--strategy sharded --async", "apply to --strategy ps alone"),
        ("--strategy sharded --compress int8", "applies to --strategy allreduce alone"),
        ("--val 1.5", "a fraction lies between 0 and 1"),
        ("--model lr --val 0.5", "must be a path for lr and dlrm"),
        ("--augmentation crop+flip", "'crop+flip' is not available"),
        ("--model gpt --dropout 1.5", "--dropout: "),
        ("--layers 2", "--layers applies to gpt and gpt2 alone"),
        ("--recompute", "--recompute applies to the ResNets and GPTs alone"),
        ("--picture-size 32", "--picture-size applies to pictures alone"),
        ("--strategy allreduce --async", "apply to --strategy ps alone"),
        ("--staleness 1 --async", "excludes"),
        ("--replicas 2", "server"),
        ("--optimizer ftrl", "cnn takes adamw or sgd"),
        ("--model lr --max-shard-bytes -5", "--max-shard-bytes"),
        ("--max-age 5", "--max-age applies to lr and dlrm alone"),
        ("--model bert", "'bert' is not available"),
        ("--model gpt", "holds labelled arrays"),
        ("--batch 0", "--batch: '0' is not a whole number of at least 1"),
        ("--kept-checkpoints 0", "--kept-checkpoints: '0' is not a whole number of at least 1"),
        ("--seed -1", "--seed: '-1' is not a whole number"),
        ("--epochs 99999999999999999999", "is not a whole number"),
        ("--lr nan", "--lr: 'nan' is not a number"),
        ("--epochs 2 --steps 5", "excludes"),
        ("--momentum 0.5", "applies to --optimizer sgd alone"),
        ("--freeze nothing", "nothing"),
        ("--freeze *", "no parameter to train"),
    ],
)
def test_bad_flags(build, processes, data, out, flags, message):
    process = processes.run(train(build, data, out, *flags.split()))
    assert process.returncode in (1, 2)
    assert message in process.stderr
    assert not out.exists()


def cut(folder):
    os.truncate(folder / "x_train.npy", 1000)
    return "x_train.npy"


def wrong_type(folder):
    np.save(folder / "y_train.npy", np.array(["cat"] * 96))
    return "y_train.npy"


def label_out_of_range(folder):
    np.save(folder / "y_test.npy", np.full(50, 17))
    return "17"


def misfit_shape(folder):
    for split, count in (("train", 96), ("test", 50)):
        np.save(folder / f"x_{split}.npy", np.zeros((count, 30), np.float32))
    return "[30]"


def other_data(folder):
    np.save(folder / "x_train.npy", np.load(folder / "x_train.npy") // 2)
    return "config"


@pytest.mark.parametrize("spoil", [cut, wrong_type, label_out_of_range, misfit_shape, other_data])
def test_bad_data_on_one_rank_is_named_on_all(build, processes, data, out, tmp_path, spoil):
    bad = write_pictures(tmp_path / "bad", side=12)
    cause = spoil(bad)
    ranks = processes.run_ranks(lambda rank: train(build, bad if rank == 1 else data, out), 3)
    assert_all_fail(ranks, "rank 1", cause)
    assert not out.exists()


def test_another_run_and_a_damaged_checkpoint(build, processes, data, out):
    summary_of([processes.run(train(build, data, out))])
    checkpoint = out / "checkpoint.safetensors"
    content = bytearray(checkpoint.read_bytes())
    content[len(content) // 2] ^= 0x10
    checkpoint.write_bytes(content)
    before = files_in(out)

    assert_all_fail(processes.run_ranks(train(build, data, out), 2), "rank 0", f"{out} holds another run")
    assert_all_fail(
        processes.run_ranks(train(build, data, out, "--resume"), 2), "rank 0", str(checkpoint), "checksum"
    )
    assert files_in(out) == before


def test_a_damaged_checkpoint_is_passed_over_for_an_older_one(build, processes, data, out):
    command = train(build, data, out, "--epochs", 3, "--kept-checkpoints", 2)
    summary_of(processes.run_ranks(command, 2))
    unbroken = files_in(out)
    assert {name for name in unbroken if "step" in name} == {"checkpoint.step-2.safetensors"}
    os.truncate(out / "checkpoint.safetensors", 5000)

    ranks = processes.run_ranks([*command, "--resume"], 2)
    summary_of(ranks)
    assert "warning: passing over a damaged checkpoint for that of step 2" in ranks[0].stderr
    assert files_in(out) == unbroken


def test_full_disk_keeps_the_last_checkpoint(build, processes, data, out, tmp_path):
    private = ["unshare", "--mount"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
    small = tmp_path / "small"
    small.mkdir()
    if subprocess.run([*private, "mount", "-t", "tmpfs", "none", small], capture_output=True).returncode:
        pytest.skip("cannot mount a small file system in a private namespace")
    summary_of([processes.run(train(build, data, out))])
    before = files_in(out)

    # Room for the run, but not for a second checkpoint. The other rank cannot see this file system.
    room = sum(map(len, before.values())) + 100_000
    script = f"""
        mount -t tmpfs -o size={room} none "$SMALL" && cp "$RUN"/* "$SMALL" && rm "$RUN"/* || exit 99
        "$@"; status=$?
        cp -r "$SMALL"/. "$RUN"; exit $status"""
    command = train(build, data, small, "--resume", "--epochs", 2)
    ranks = processes.run_ranks(
        lambda rank: [*private, "sh", "-c", script, "sh", *command] if rank == 0 else command,
        2,
        env={"SMALL": small, "RUN": out, "GRADWIRE_TRANSPORT": "tcp"},
    )
    assert_all_fail(ranks, "saving failed on rank 0", "checkpoint.safetensors", "No space left on device")
    after = files_in(out)
    # The rows after the checkpoint are made again, by other workers.
    assert after.pop("metrics.jsonl").splitlines()[0] == before.pop("metrics.jsonl").splitlines()[0]
    assert after == before
