"""The Trainer with models, losses, datasets and callbacks in Python."""

import gc
import json
import threading
import time
import weakref
from dataclasses import dataclass

import gradwire as gw
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from ranks import raised
from small_training import Net, Noisy, X, Y, fit_noisy


def test_steps_are_pytorchs(alone):
    model = Net()
    twin = torch.nn.ModuleDict({"hidden": torch.nn.Linear(5, 8), "head": torch.nn.Linear(8, 3)})
    twin.load_state_dict(
        {name: torch.from_dlpack(each.detach()) for name, each in model.parameters().items()}
    )
    optimizer = torch.optim.AdamW(twin.parameters(), lr=0.05, betas=(0.8, 0.9), weight_decay=0.1)
    trainer = gw.Trainer(
        alone, model, model.loss, gw.AdamW(0.05, beta1=0.8, beta2=0.9, weight_decay=0.1), clip_norm=0.2
    )
    for step in range(1, 6):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(
            twin.head(twin.hidden(torch.tensor(X)).tanh()), torch.tensor(Y)
        )
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.2)
        optimizer.step()
        result = trainer.step((X, Y))
        assert (result.step, result.samples) == (step, 50)
        assert (result.loss, result.gradient_norm) == pytest.approx((loss.item(), norm.item()), rel=1e-4)
    assert_allclose(
        model.weights(), torch.nn.utils.parameters_to_vector(twin.parameters()).detach(), atol=1e-5
    )


@pytest.mark.parametrize(("strategy", "servers"), [("allreduce", 0), ("ps", 1)])
def test_three_workers_train_the_model_of_one(alone, ranks, strategy, servers):
    for weights in ranks.run(lambda: fit_noisy(gw.init(), strategy=strategy), 3, servers=servers):
        assert_allclose(weights, fit_noisy(alone), atol=1e-5)


def test_a_gpu_trains_the_cpus_model(alone, ranks, gpus):
    (weights,) = ranks.run(lambda: fit_noisy(gw.init(), device="cuda"), 1, gpus("0"))
    assert_allclose(weights, fit_noisy(alone), atol=1e-4)


def test_a_stopped_run_resumes_to_the_same_bits(alone, tmp_path):
    def run(out, stop_at=None):
        model = Net(dropout=0.2)
        options = {
            "out": out,
            "resume": True,
            "config": {"width": 8},
            "schedule": gw.Schedule(warmup_steps=2, decay="cosine"),
        }
        with gw.Trainer(alone, model, model.loss, gw.AdamW(0.01), **options) as trainer:
            stop = lambda step: step.step == stop_at and trainer.request_stop()  # noqa: E731
            return trainer.fit(Noisy(), epochs=3, batch=16, on_step=stop), model.weights()

    assert run(tmp_path / "cut", stop_at=5)[0].stopped
    assert_array_equal(run(tmp_path / "cut")[1], run(tmp_path / "whole")[1])
    assert json.loads((tmp_path / "cut/config.json").read_text())["width"] == 8


@pytest.mark.parametrize("place", ["loss", "dataset", "callback"])
def test_an_exception_comes_out_as_itself_and_the_others_name_it(ranks, place):
    def work():
        world, model, is_broken = gw.init(), Net(), True

        def check(here):
            if here == place and is_broken and world.rank == 1:
                raise KeyError(here)

        class Checked(Noisy):
            def __getitem__(self, index):
                return check("dataset") or super().__getitem__(index)

        trainer = gw.Trainer(world, model, lambda batch: check("loss") or model.loss(batch), gw.SGD())
        error = raised(trainer.fit, Checked(), batch=10, on_step=lambda step: check("callback"))
        is_broken = False
        return error, trainer.fit(Checked(), batch=10).steps

    (witness, steps), (cause, _) = ranks.run(work)
    assert (type(cause), cause.args, steps) == (KeyError, (place,), 5)
    assert (type(witness), witness.rank) == (gw.PeerError, 1)
    assert f"KeyError: '{place}'" in str(witness)


def test_a_rank_without_data_passes_none(ranks):
    def work():
        world, model = gw.init(), Net()
        trainer = gw.Trainer(world, model, model.loss, gw.SGD())
        return [
            trainer.step(batch if world.rank == 0 else None).samples for batch in ({"x": X, "y": Y}, None)
        ]

    assert ranks.run(work) == [[50, 0]] * 2


def test_a_bag_trains_on_a_click_log(ranks, tmp_path):
    (tmp_path / "train.libsvm").write_text(
        "".join(f"{row % 2} {1 + row % 10}:1 99:1\n" for row in range(400))
    )

    def work():
        bag = gw.EmbeddingBag(gw.SparseOptions(width=1, optimizer=gw.Adagrad(0.5)))

        def loss(batch):
            logits = bag(batch["keys"], batch["values"])[:, 0]
            return gw.Loss(
                gw.binary_cross_entropy_with_logits(logits, batch["y"]), predictions=(logits, batch["y"])
            )

        log = gw.open_click_log(tmp_path / "train.libsvm")
        trainer = gw.Trainer(gw.init(), bag, loss, gw.SGD())
        trainer.fit(log, batch=40)
        return trainer.evaluate(log.train).metrics["auc"], bag.counts().rows

    assert ranks.run(work, servers=1) == [(1, 11)] * 2


@pytest.mark.parametrize(
    ("options", "data", "words"),
    [
        ({"optimizer": gw.Adagrad()}, None, "SGD or AdamW"),
        ({"optimizer": gw.SGD(lr="fast")}, None, "lr cannot be 'fast'"),
        ({"model": torch.nn.Linear(1, 1)}, None, "gradwire.Module"),
        ({"strategy": "ring"}, None, "strategy is 'ring'"),
        ({"loss": lambda batch: 0.5}, Noisy(), "must be a gradwire.Tensor"),
        ({}, iter([]), "__len__"),
        ({}, [(np.ones(5), 0), (np.ones(4), 0)], "same fields and shapes"),
        ({}, [("text", 0)], "'x'"),
        ({}, {"x": X, "y": Y[1:]}, "49"),
    ],
)
def test_misuse_is_named(alone, options, data, words):
    model = Net()
    with pytest.raises(gw.InvalidArgument, match=words):
        gw.Trainer(alone, **{"model": model, "loss": model.loss, "optimizer": gw.SGD()} | options).fit(data)


def test_a_callback_may_evaluate_but_not_train(alone):
    model, errors = Net(), []
    trainer = gw.Trainer(alone, model, model.loss, gw.SGD())

    def on_step(step):
        errors.extend(
            [trainer.evaluate(Noisy()).samples, raised(trainer.step, (X, Y)), raised(trainer.close)]
        )

    trainer.fit(Noisy(), steps=1, on_step=on_step)
    assert [errors[0], *map(type, errors[1:])] == [50, gw.InvalidArgument, gw.InvalidArgument]


def test_an_evaluation_in_a_callback_takes_turns_with_the_training_data(alone):
    class OneCursor:
        cursor, crossings = None, 0

        def __len__(self):
            return len(X)

        def __getitem__(self, index):
            self.cursor = threading.get_ident()
            time.sleep(0.001)
            self.crossings += self.cursor != threading.get_ident()
            return X[index], Y[index]

    model, data = Net(), OneCursor()
    trainer = gw.Trainer(alone, model, model.loss, gw.SGD())
    trainer.fit(data, batch=10, on_step=lambda _: trainer.evaluate(data))
    assert (trainer.steps, data.crossings) == (5, 0)


def test_parameters_in_slots_and_class_attributes_count():
    @dataclass(slots=True)
    class Block(gw.Module):
        inner: gw.Linear

    class Model(gw.Module):
        head = gw.Linear(2, 1)
        block = None

    model = Model()
    model.block = Block(gw.Linear(2, 2))
    assert list(model.parameters()) == ["block.inner.weight", "block.inner.bias", "head.weight", "head.bias"]


def test_a_trainer_in_a_cycle_is_collected_and_its_weights_stay(alone):
    model = Net()
    model.trainer = gw.Trainer(alone, model, model.loss, gw.SGD())
    model.trainer.step((X, Y))
    view, watch = model.head.bias.detach().numpy(), weakref.ref(model.trainer)
    before = view.copy()
    del model
    gc.collect()
    assert watch() is None
    assert_array_equal(view, before)
