"""Runs the manual's Python. A fragment gets the names that it takes for granted from its test."""

import contextlib
import dataclasses
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import timm
import torch
from csv_tables import flats, write
from model_folders import add_tokenizer, write_gpt2_folder
from pages import example, programs
from transformers import AutoModelForCausalLM, AutoTokenizer

gw = pytest.importorskip("gradwire", reason="this build has no Python package")
pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def world():
    with gw.init(rank=0, size=1) as alone:
        yield alone


@pytest.fixture
def model():
    return gw.Sequential(gw.Flatten(), gw.Linear(784, 10))


@pytest.fixture
def loss(model):
    return lambda batch: gw.cross_entropy(model(batch["x"]), batch["y"])


@pytest.fixture
def data():
    return gw.open_dataset("data")


@pytest.fixture
def train(build, processes):
    def run(flags):
        result = processes.run(
            [build / "bin/gradwire", "train", *flags.split(), "--steps", 1, "--out", "run"]
        )
        assert result.returncode == 0, result

    return run


@pytest.mark.parametrize("block", programs("python"), ids=str)
def test_a_whole_program_runs(run_program, block):
    assert "import " in block.text, f'give example("{block.name}") a test'
    run_program(block, [sys.executable, "-c", block.code])


def test_a_process_test(build, processes):
    example("development.md#tests").run()["test_every_rank_succeeds"](build, processes)


def test_weights_load_into_pytorch(model):
    Path("run").mkdir()
    gw.save_weights(model, "run/model.safetensors")
    twin = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 10))
    example("data.md#weights-files").run(model=twin, safetensors=safetensors)
    x = torch.rand(2, 784)
    np.testing.assert_allclose(twin(x).detach(), model(x.numpy()).detach().numpy(), atol=1e-5)


def test_a_runs_preprocessing_standardises_the_pixels(train):
    train("--model mlp --data data")
    twin = SimpleNamespace(load_state_dict=lambda weights: None)
    given = {"json": json, "Path": Path, "safetensors": safetensors, "pixels": np.load("data/x_train.npy")}
    x = example("checkpoints.md").run(model=twin, **given)["x"]
    assert (x.mean(), x.std()) == pytest.approx((0, 1), abs=1e-3)


def test_the_evaluator(world, model, loss, data, capsys):
    with gw.Trainer(world, model, loss, gw.AdamW(), out="run") as trainer:
        trainer.fit(data)
    given = {"gw": gw, "sys": sys, "model": model, "loss": loss, "data": data}
    with gw.init(role="evaluator") as evaluator, pytest.raises(SystemExit) as end:
        example("checkpoints.md#the-evaluator").run(world=evaluator, **given)
    assert not end.value.code
    assert "loss" in capsys.readouterr().out


def test_the_format_of_a_sparse_table(world):
    pulled = np.empty((2, 5), np.float32)
    with gw.ParameterClient(world) as client:
        table = client.sparse("items", gw.SparseOptions(width=5, seed=3, initial_range=0.5))
        table.push([17], np.ones(5, np.float32))
        table.pull([17, 4], pulled)
        table.save("table")
    rows = example("checkpoints.md#sparse-table-format-version-1").run(Path=Path, safetensors=safetensors)[
        "rows"
    ]
    initial_row = example("checkpoints.md#sparse-table-format-version-1:2").run(np=np)["initial_row"]
    assert rows.keys() == {17}
    np.testing.assert_array_equal(pulled, [rows[17], initial_row(4, 5, 3, 0.5)])


@pytest.mark.long
def test_a_fine_tuned_resnet_loads_in_timm(train):
    train("--init resnet18 --data flowers")
    assert example("fine-tuning.md#pictures").run(timm=timm)["names"] == ["blue", "green", "red"]


def test_a_fine_tuned_gpt2_loads_in_transformers(train):
    add_tokenizer(write_gpt2_folder(Path("gpt2"), vocab_size=6000))
    train("--init gpt2 --data tokens.npy")
    classes = {"AutoModelForCausalLM": AutoModelForCausalLM, "AutoTokenizer": AutoTokenizer}
    assert example("fine-tuning.md#text").run(**classes)["tokenizer"].tokenize("the") == ["the"]


def test_pictures_give_a_model_its_classes(world):
    data = example("pictures.md").run(gw=gw, world=world)["data"]
    example("model-folders.md#in-a-program").run(gw=gw, dataclasses=dataclasses, data=data)
    assert list(gw.read_model_config("flower-model").labels) == ["blue", "green", "red"]


def test_tokens():
    assert example("text.md").run(gw=gw)["data"].classes == 50257


def test_a_table(train):
    train("--data flats.csv --label rent")
    write(flats().assign(id=range(200)), "flats.csv", sep=";", decimal=",")
    rents = example("tabular.md#in-a-program").run(gw=gw)["rents"]
    assert rents.mean() == pytest.approx(flats()["rent"].mean(), rel=0.2)


def test_lightgbm():
    x = np.random.default_rng(0).normal(size=(200, 3))
    booster = example("lightgbm.md").run(load_my_rows=lambda rank, size: (x, x[:, 0] > 0))["booster"]
    assert np.mean((booster.predict(x) > 0.5) == (x[:, 0] > 0)) > 0.95


@pytest.mark.long
def test_a_predictor_on_a_gpu(run_job, gpus):
    before = "import gradwire as gw\nmodel, x = gw.Linear(8, 2), gw.normal((3, 8))\n"
    script = before + example("predictor.md").code + "assert logits.shape == (3, 2)"
    run_job([sys.executable, "-c", script], workers=1, env=gpus("0"))


def test_a_predictor_with_a_function():
    users, items = np.ones((3, 2), np.float32), np.full((3, 2), 2, np.float32)
    given = {"predictor": gw.Predictor(gw.Linear(1, 1)), "model": lambda user, item: user * item}
    results = example("predictor.md#several-inputs-or-outputs").run(users=users, items=items, **given)[
        "results"
    ]
    np.testing.assert_array_equal(results["score"].numpy(), items)


def test_elastic_training(model, loss, data, capsys):
    example("python-training.md#elastic-training").run(
        gw=gw, model=model, loss=loss, optimizer=gw.AdamW(), data=data
    )
    assert capsys.readouterr().out == "finished with 1 workers\n"


def test_an_elastic_loop(world, model, loss):
    batch = np.zeros((1, 784), np.float32), np.zeros(1, np.int64)
    given = {"gw": gw, "contextlib": contextlib, "world": world, "batch_of": lambda step: batch}
    with gw.Trainer(world, model, loss, gw.SGD(), threads=1) as trainer:
        example("python-training.md#elastic-training:2").run(trainer=trainer, **given)
        assert trainer.steps == 1000


def test_a_worker_leaves(run_job):
    before = """
import os, gradwire as gw, numpy as np
known_era, rounds = None, np.zeros(1)
done = lambda: rounds[0] == 6
def share_newest_state(world):
    world.allreduce(rounds, op="max")
    return world.era
def work(world):
    if (world.rank, rounds[0]) == (2, 2):
        os._exit(0)
    world.barrier()
    rounds[0] += 1
"""
    loop = example("python.md#losing-and-gaining-workers").code
    assert run_job([sys.executable, "-c", f"{before}{loop}print(known_era > 0)"], 3).stdout == "True\n" * 2


def test_an_allgather_of_ones_own(run_job):
    before = """
import types, gradwire as gw, numpy as np
other = gw.init()
def allgather(text):
    texts = np.array([text] * other.size, "S4096")
    other.allgather(texts.view(np.uint8))
    return texts.astype(str).tolist()
comm = types.SimpleNamespace(rank=other.rank, size=other.size, allgather=allgather)
"""
    meeting = example("rendezvous.md#the-programs-own-allgather").code
    assert (
        run_job([sys.executable, "-c", f"{before}{meeting}world.barrier(); print(world.size)"]).stdout
        == "2\n2\n"
    )


@pytest.mark.long
def test_pytorch_with_a_group_of_its_own(run_job):
    script = example("pytorch.md").code + example("pytorch.md#settings").code
    assert run_job([sys.executable, "-c", script]).stdout == "tcp\ntcp\n"


def test_pytorchs_embedding_bag(world):
    import gradwire.torch

    head, keys = torch.nn.Linear(8, 1), torch.tensor([[17, 4]])
    given = {"head": head, "keys": keys, "labels": torch.ones(1, 1), "criterion": torch.nn.MSELoss()}
    given["optimizer"] = torch.optim.SGD(head.parameters(), lr=0)
    with gw.ParameterClient(world) as client:
        names = example("pytorch.md#embeddingbag").run(gradwire=gradwire, gw=gw, client=client, **given)
        assert (head(names["bag"](keys)) - 1).square() < names["loss"]


def test_progress_for_xlearning(world, model, loss, data, capsys):
    report = example("xlearning.md#progress").run(sys=sys)["report"]
    with gw.Trainer(world, model, loss, gw.AdamW()) as trainer:
        trainer.fit(data, epochs=2, on_step=report)
    assert capsys.readouterr().err == "reporter progress:0.500\nreporter progress:1.000\n"
