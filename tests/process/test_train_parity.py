"""`gradwire train` against PyTorch."""

import gzip
import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_train
from safetensors.torch import load_file
from sample_order import shuffled
from training import rows_of, summary_of, train, write_pictures

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
STEPS, BATCH, WARMUP, SEED = 20, 14, 4, 5

torch.set_num_threads(1)


def batches(samples, batch=BATCH):
    for epoch in range(STEPS):
        yield from torch.tensor(shuffled(samples, SEED, epoch)).split(batch)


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
    flags = ["--optimizer", optimizer_name, "--batch", BATCH, "--warmup-steps", WARMUP, "--seed", SEED]
    flags += [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    flags += ["--clip-norm", clip or 0, "--micro-batch", 4]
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


def resnet18_case(folder):
    """Writes the data, and returns flags and PyTorch's model, optimizer, inputs and targets.

    Each step gets the same eight pictures: with small, changing batches, PyTorch itself strays 0.07 from its
    float64 run. They are repeated to fill one epoch, since every epoch writes a checkpoint.
    """
    y = np.empty(8 * STEPS, np.int64)
    for indices in itertools.islice(batches(len(y), 8), STEPS):
        y[indices] = np.arange(2, 10)
    random = np.random.default_rng(0)
    x = (random.standard_normal((10, 3, 64, 64)) + random.standard_normal((10, 3, 1, 1))).astype(np.float32)[
        y
    ]
    np.save(folder / "x_train.npy", x)
    np.save(folder / "y_train.npy", y)
    model = torch_train.resnet18()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    return (
        ["--optimizer", "sgd", "--lr", 1e-3, "--sync-batch-norm"],
        model,
        optimizer,
        torch.tensor(x),
        torch.tensor(y),
    )


def gpt_case(folder):
    text = Path(torch_train.__file__).read_bytes()[: 32 * 128 + 1]
    (folder / "text.txt").write_bytes(text)
    tokens, model = torch.tensor(list(text)), torch_train.Gpt()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4, weight_decay=0.01)
    flags = ["--lr", 5e-4, "--weight-decay", 0.01, "--clip-norm", 0]
    return flags, model, optimizer, tokens[:-1].view(-1, 128), tokens[1:].view(-1, 128)


@pytest.mark.parametrize(
    ("name", "case", "batch", "tolerance"), [("resnet18", resnet18_case, 8, 0.05), ("gpt", gpt_case, 2, 1e-3)]
)
def test_twenty_steps_of_a_deep_yardstick_follow_pytorch(
    build, sanitizer, processes, tmp_path, name, case, batch, tolerance
):
    if sanitizer:
        pytest.skip("too slow under a sanitizer")
    data, start, out = (tmp_path / part for part in ("data", "start", "run"))
    data.mkdir()
    flags, model, optimizer, x, y = case(data)
    flags += ["--batch", batch, "--warmup-steps", WARMUP, "--seed", SEED]
    summary_of([processes.run(train(build, data, start, *flags, "--steps", 0, model=name))])
    summary_of(processes.run_ranks(train(build, data, out, *flags, "--steps", STEPS, model=name), 2))

    model.load_state_dict(load_file(start / "model.safetensors"), strict=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate_share)
    ours, theirs = [row["loss"] for row in rows_of(out) if "loss" in row], []
    for indices in itertools.islice(batches(len(y), batch), STEPS):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x[indices]), y[indices].flatten())
        loss.backward()
        optimizer.step()
        schedule.step()
        theirs.append(loss.item())
    gap = np.abs(np.subtract(ours, theirs)).max()
    print(f"{name}: the loss goes from {theirs[0]:.3f} to {theirs[-1]:.3f}, within {gap:.1e}")
    assert ours[:2] == pytest.approx(theirs[:2], abs=1e-3)
    assert ours == pytest.approx(theirs, abs=tolerance)
    assert theirs[-1] < 0.8 * theirs[0]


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
