"""`gradwire train` against PyTorch."""

import gzip
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_train
from safetensors.torch import load_file
from training import rows_of, summary_of, train, write_pictures

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
STEPS, BATCH, WARMUP, SEED = 20, 14, 4, 5

torch.set_num_threads(1)


def random_word(key, counter):
    word = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def batches(samples):
    """The order of the data is part of the checkpoint format, so it is spelled out here."""
    for epoch in range(STEPS):
        key = random_word(random_word(SEED, int.from_bytes(b"order", "big")), epoch)
        order = list(range(samples))
        for left in range(samples, 1, -1):
            other = random_word(key, left) % left
            order[left - 1], order[other] = order[other], order[left - 1]
        yield from torch.tensor(order).split(BATCH)


def rate_share(step):
    if step < WARMUP:
        return (step + 1) / WARMUP
    return (1 + math.cos(math.pi * (step - WARMUP) / (STEPS - WARMUP))) / 2


def load_model(out):
    config = json.loads((out / "config.json").read_text())
    model = getattr(torch_train, config["model"])()
    model.load_state_dict(load_file(out / "model.safetensors"), strict=True)
    return model


def inputs_for(out, pixels):
    config = json.loads((out / "config.json").read_text())
    steps = config["preprocessing"]
    x = (torch.tensor(pixels).float() * steps["scale"] - steps["mean"]) / steps["deviation"]
    return x.reshape(-1, *config["input"])


def flat(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


RECIPES = {
    "sgd": (torch.optim.SGD, {"lr": 0.02, "momentum": 0.9, "weight_decay": 0.01}, None),
    "adamw": (torch.optim.AdamW, {"lr": 0.001, "weight_decay": 0.1}, 0.5),
}


@pytest.mark.parametrize("optimizer_name", RECIPES)
@pytest.mark.parametrize("model_name", ["mlp", "cnn"])
def test_twenty_steps_agree_with_pytorch(build, processes, tmp_path, model_name, optimizer_name):
    rule, settings, clip = RECIPES[optimizer_name]
    data, out = write_pictures(tmp_path / "data"), tmp_path / "run"
    flags = ["--optimizer", optimizer_name, "--batch", BATCH, "--warmup", WARMUP, "--seed", SEED]
    flags += [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    flags += ["--clip", clip or 0, "--micro-batch", 4]
    summary_of(
        [processes.run(train(build, data, tmp_path / "start", *flags, "--steps", 0, model=model_name))]
    )
    summary_of(processes.run_ranks(train(build, data, out, *flags, "--steps", STEPS, model=model_name), 2))

    model = load_model(tmp_path / "start")
    start = flat(model)
    x, y = inputs_for(out, np.load(data / "x_train.npy")), torch.tensor(np.load(data / "y_train.npy"))
    optimizer = rule(model.parameters(), **settings)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate_share)
    rows = [row for row in rows_of(out) if "loss" in row]
    assert len(rows) == STEPS
    for row, indices in zip(rows, batches(len(y)), strict=False):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x[indices]), y[indices])
        loss.backward()
        assert row["loss"] == pytest.approx(loss.item(), rel=2e-3), row
        assert row["lr"] == pytest.approx(schedule.get_last_lr()[0])
        if clip:
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), clip)
            assert row["gradient_norm"] == pytest.approx(norm.item(), rel=2e-2), row
        optimizer.step()
        schedule.step()

    assert not clip or max(row["gradient_norm"] for row in rows) > 2 * clip
    # Rounding can tip a ReLU or a maximum the other way, so single weights may differ by more than it.
    assert (flat(load_model(out)) - flat(model)).norm() < 0.01 * (flat(model) - start).norm()


def read_idx(name, header_bytes):
    return np.frombuffer(gzip.decompress((FASHION_MNIST / name).read_bytes()), np.uint8, offset=header_bytes)


@pytest.mark.skipif(not FASHION_MNIST.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_one_default_epoch_reaches_87_percent_here_and_in_pytorch(build, sanitizer, processes, tmp_path):
    if sanitizer:
        pytest.skip("a whole epoch is too slow under a sanitizer")
    summary = summary_of(processes.run_ranks(train(build, FASHION_MNIST, tmp_path), 2, timeout=600))
    assert summary["test_accuracy"] >= 0.87

    model, x = load_model(tmp_path), inputs_for(tmp_path, read_idx("t10k-images-idx3-ubyte.gz", 16))
    with torch.no_grad():
        logits = torch.cat([model(part) for part in x.split(100)])
    y = torch.tensor(read_idx("t10k-labels-idx1-ubyte.gz", 8)).long()
    assert (logits.argmax(1) == y).double().mean().item() == pytest.approx(
        summary["test_accuracy"], abs=2.5e-4
    )
    assert F.cross_entropy(logits, y).item() == pytest.approx(rows_of(tmp_path)[-1]["test"]["loss"], rel=1e-4)
