"""What TensorBoard gets from a loop of one's own, and the gradient's norm where nothing is clipped."""

import time

import gradwire as gw
import numpy as np
import pytest
import torch
from curves import THROUGHPUT, assert_curves_follow_rows, curves_in, event_files, point_steps, steps_of
from numpy.testing import assert_array_equal
from processes import wait_until
from small_training import Net, X, Y, train_in_ways

MEASURED = [1, *range(10, 101, 10), 150]


def norms_in_float64():
    twin = torch.nn.ModuleDict({"hidden": torch.nn.Linear(5, 8), "head": torch.nn.Linear(8, 3)}).double()
    twin.load_state_dict(
        {name: torch.from_dlpack(each.detach()) for name, each in Net().parameters().items()}
    )
    optimizer, norms = torch.optim.SGD(twin.parameters(), lr=0.05), {}
    for step in range(1, 151):
        optimizer.zero_grad()
        logits = twin.head(twin.hidden(torch.tensor(X).double()).tanh())
        torch.nn.functional.cross_entropy(logits, torch.tensor(Y)).backward()
        norms[step] = torch.cat([each.grad.flatten() for each in twin.parameters()]).norm().item()
        optimizer.step()
    return {step: norms[step] for step in MEASURED}


def assert_true_norms(ranks, ways, workers, **job):
    """A limit that is never reached has every step measure the norm, which must not change a bit."""
    twice = [way | clipping for way in ways for clipping in ({}, {"clip_norm": 1e30})]
    first, *others = ranks.run(lambda: train_in_ways(twice), workers, **job)
    expected = norms_in_float64()
    for way, (norms, weights), (_, always_measured) in zip(ways, first[::2], first[1::2], strict=True):
        assert norms == pytest.approx(expected, rel=1e-2 if "compression" in way else 1e-4), way
        assert_array_equal(weights, always_measured)
    for other in others:
        assert [norms for norms, _ in other] == [norms for norms, _ in first]


def test_the_norm_is_pytorchs_with_every_strategy(ranks):
    ways = [{}, {"strategy": "sharded"}, {"strategy": "ps"}, {"reproducible": True}]
    assert_true_norms(ranks, [*ways, {"compression": "int8"}, {"compression": "bf16"}], 2, servers=1)


@pytest.mark.long
def test_the_norm_is_pytorchs_on_gpus(ranks, gpus):
    ways = [{"device": "cuda"}, {"device": "cuda", "strategy": "sharded"}]
    assert_true_norms(ranks, ways, 2, env=gpus("0"))


def test_writing_a_trace_is_no_part_of_the_throughput(alone, tmp_path):
    model, trace = Net(), {"trace": tmp_path / "trace.json", "trace_steps": 2}
    with gw.Trainer(alone, model, model.loss, gw.SGD(0.1), out=tmp_path, **trace) as trainer:
        trainer.step((X, Y))
        trainer.step((X, Y))
        start = time.monotonic()
        trainer.step((X, Y))
        took = time.monotonic() - start
    assert len(X) / dict(curves_in(tmp_path)[THROUGHPUT])[3] <= took


def test_a_loop_of_ones_own(alone, tmp_path):
    model, scores = Net(), []
    with gw.Trainer(alone, model, model.loss, gw.SGD(0.1), out=tmp_path) as trainer:
        for step in range(1, 126):
            size = 1 + step % 50
            trainer.step((X[:size] * np.float32(np.nan if step in (7, 113) else 1), Y[:size]))
            if step % 55 == 0:
                scores.append((step, pytest.approx(trainer.evaluate({"x": X, "y": Y}).loss)))
                trainer.evaluate({"x": X[:5], "y": Y[:5]})
        wait_until(
            lambda: steps_of(curves_in(tmp_path).get(THROUGHPUT, [])) == point_steps(120), "points, unasked"
        )
    curves = curves_in(tmp_path)
    assert curves.pop("evaluate/loss") == scores
    assert steps_of(curves.pop("evaluate/accuracy")) == [55, 110]
    assert_curves_follow_rows(tmp_path, point_steps(125), curves)


def test_throughput_leaves_evaluations_out(alone, tmp_path):
    model, pause = Net(), 0.0

    def loss(batch):
        time.sleep(pause)
        return model.loss(batch)

    with gw.Trainer(alone, model, loss, gw.SGD(0.1), out=tmp_path) as trainer:
        trainer.step((X, Y))
        pause = 0.05
        trainer.evaluate({"x": X, "y": Y})
        start = time.monotonic()
        trainer.step((X, Y))
        seconds = time.monotonic() - start
    assert len(X) / seconds <= dict(curves_in(tmp_path)[THROUGHPUT])[2] <= len(X) / pause


def test_metrics_of_any_name_have_curves(alone, tmp_path):
    model = Net()

    def loss(batch):
        mean = model.loss(batch).mean
        return gw.Loss(mean, metrics={"loss": mean * 0, "größe <b>": mean * 2})

    with gw.Trainer(alone, model, loss, gw.SGD(0.1), out=tmp_path) as trainer:
        mean = trainer.step((X, Y)).loss
    assert {name: curve for name, curve in curves_in(tmp_path).items() if name.startswith("train/")} == {
        "train/loss": [(1, pytest.approx(mean))],
        "train/loss_metric": [(1, 0)],
        "train/größe <b>": [(1, pytest.approx(2 * mean))],
    }


@pytest.mark.long
def test_a_long_run_has_few_points(alone, tmp_path):
    model = Net()
    with gw.Trainer(alone, model, model.loss, gw.SGD(0.01), out=tmp_path, threads=1) as trainer:
        for _ in range(120_000):
            trainer.step((X[:2], Y[:2]))
    steps = [*point_steps(10_000), *range(10_100, 100_001, 100), *range(101_000, 120_001, 1000)]
    assert_curves_follow_rows(tmp_path, steps)
    assert sum(file.stat().st_size for file in event_files(tmp_path)) < 400_000
