"""What takes whole processes or PyTorch to show of sharding, sync_batch_norm and precision."""

import logging
import platform
import re
from pathlib import Path

import gradwire as gw
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from safetensors.torch import load_file, save_file
from small_training import Net, X, Y

PICTURES = np.random.default_rng(0).normal(2, 3, size=(9, 2, 5, 5)).astype(np.float32)
LABELS = np.arange(9) % 3


def test_sharding_divides_the_optimizers_memory(ranks, tmp_path):
    width, workers = 2048, 4
    state = 2 * 4 * width * width

    def resident(field):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    def growths():
        """Of private memory, with SGD, which keeps no state, and then with AdamW, which is saved too."""
        world, kept, growth = gw.init(), [], []
        for optimizer in gw.SGD(0.1), gw.SGD(0.1), gw.AdamW():
            model = gw.Linear(width, width, bias=False)
            before = resident("RssAnon")
            out = tmp_path / str(len(kept))
            trainer = gw.Trainer(
                world,
                model,
                lambda batch, model=model: model(batch["x"]).mean(),
                optimizer,
                strategy="sharded",
                out=out,
            )
            trainer.step({"x": np.ones((1, width), np.float32)})
            peak = resident("VmHWM")
            trainer.save()
            kept.append(trainer)
            growth.append(resident("RssAnon") - before)
        return growth[2] - growth[1], resident("VmHWM") - peak

    for rank, (held, for_saving) in enumerate(ranks.run(growths, workers)):
        assert held == pytest.approx(state / workers, rel=0.3)
        assert rank == 0 or for_saving < state / 8


def test_sync_batch_norm_is_pytorchs_batch_norm_on_the_whole_batch(ranks, tmp_path):
    def train():
        world = gw.init()
        model = gw.Sequential(
            gw.Conv2d(2, 4, 3, bias=False), gw.BatchNorm(4), gw.ReLU(), gw.Flatten(), gw.Linear(36, 3)
        )
        gw.load_weights(model, tmp_path / "start")
        loss = lambda batch: gw.cross_entropy(model(batch["x"]), batch["y"])  # noqa: E731
        trainer = gw.Trainer(world, model, loss, gw.SGD(0.05), sync_batch_norm=True, out=tmp_path / "run")
        mine = [slice(0, 1), slice(0, 0), slice(1, 9)][world.rank]
        for _ in range(5):
            trainer.step((PICTURES[mine], LABELS[mine]))
        trainer.save()

    torch.manual_seed(0)
    nn = torch.nn
    twin = nn.Sequential(
        nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(36, 3)
    )
    save_file(twin.state_dict(), tmp_path / "start")
    ranks.run(train, 3)
    optimizer = torch.optim.SGD(twin.parameters(), 0.05)
    for _ in range(5):
        optimizer.zero_grad()
        nn.functional.cross_entropy(twin(torch.tensor(PICTURES)), torch.tensor(LABELS)).backward()
        optimizer.step()
    saved = load_file(tmp_path / "run/model.safetensors")
    for name, expected in twin.state_dict().items():
        assert_allclose(saved[name], expected, atol=1e-5, err_msg=name)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it hides x86's instructions")
def test_bf16_without_the_instructions_warns_once_and_stays_fp32(ranks):
    def train():
        world, weights = gw.init(), []
        logging.basicConfig()
        for precision in "fp32", "bf16":
            model = Net()
            trainer = gw.Trainer(world, model, model.loss, gw.SGD(0.1), precision=precision)
            trainer.fit({"x": X, "y": Y}, batch=16)
            weights.append(model.weights())
        return np.array_equal(*weights)

    started = ranks.start(train, 2, {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert all(rank.result() for rank in started)
    assert [rank.wait().stderr.count("products stay fp32") for rank in started] == [1, 0]
