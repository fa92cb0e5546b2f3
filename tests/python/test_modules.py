"""Norms, embeddings, attention, buffers and recomputation, against PyTorch."""

import copy
import gc
import weakref

import gradwire as gw
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.torch import load_file, save_file
from torch import nn

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.normal(1, 2, (6, 3, 5, 5)).astype(np.float32)
TOKENS = RANDOM.integers(0, 11, (4, 7))


def state_of(model):
    return {name: each.detach().numpy() for name, each in (model.parameters() | model.buffers()).items()}


def assert_same_state(model, twin):
    state, expected = state_of(model), twin.state_dict()
    assert state.keys() == expected.keys()
    for name, value in state.items():
        assert_allclose(value, expected[name].numpy(), atol=2e-5, err_msg=name, strict=True)


def normed():
    conv = gw.Conv2d(3, 4, 3, bias=False)
    return gw.Sequential(
        conv, gw.BatchNorm(4, momentum=0.3), gw.ReLU(), gw.Flatten(), gw.BatchNorm(36, eps=0.1)
    )


def test_batch_norm_trains_and_is_saved_as_pytorchs(alone, tmp_path):
    model, conv = normed(), nn.Conv2d(3, 4, 3, bias=False)
    twin = nn.Sequential(
        conv, nn.BatchNorm2d(4, momentum=0.3), nn.ReLU(), nn.Flatten(), nn.BatchNorm1d(36, 0.1)
    )
    gw.save_weights(model, tmp_path / "first")
    twin.load_state_dict(load_file(tmp_path / "first"))
    optimizer = torch.optim.SGD(twin.parameters(), 0.1)
    with gw.Trainer(
        alone, model, lambda batch: gw.cross_entropy(model(batch["x"]), range(6)), gw.SGD(0.1)
    ) as trainer:
        for _ in range(3):
            trainer.step(IMAGES)
            optimizer.zero_grad()
            F.cross_entropy(twin(torch.tensor(IMAGES)), torch.arange(6)).backward()
            optimizer.step()
    assert_allclose(model(IMAGES).detach(), twin.eval()(torch.tensor(IMAGES)).detach(), atol=1e-4)
    assert_same_state(model, twin)
    assert_same_state(copy.deepcopy(model), twin)

    save_file(twin.state_dict(), tmp_path / "theirs")
    gw.load_weights(fresh := normed(), tmp_path / "theirs")
    assert_same_state(fresh, twin)


def test_a_frozen_batch_norm_does_not_change():
    model = normed()
    model.freeze("1.*")
    with gw.training_mode():
        model(IMAGES)
    assert [model[index].num_batches_tracked.item() for index in (1, 4)] == [0, 1]
    assert_array_equal(model[1].running_mean, 0)


def test_the_function_moves_the_running_statistics():
    ours, theirs = [gw.Buffer(np.ones(3)) for _ in range(2)], [torch.ones(3) for _ in range(2)]
    with gw.training_mode():
        gw.batch_norm(IMAGES, *ours, momentum=0.4)
    F.batch_norm(torch.tensor(IMAGES), *theirs, training=True, momentum=0.4)
    assert_allclose(ours, theirs, rtol=1e-5)
    with pytest.raises(gw.InvalidArgument, match="a Buffer or None, not ndarray"):
        gw.batch_norm(IMAGES, np.ones(3), np.ones(3))


def test_a_buffer_of_ones_own_is_saved_and_cannot_be_rebound_by_accident(tmp_path):
    model = gw.Module()
    model.counts = model.again = gw.Buffer([1, 2], "int32")
    model.plain = gw.zeros(2)
    model.counts.numpy()[0] = 7
    gw.save_weights(model, tmp_path / "file")
    assert {name: each.tolist() for name, each in load_file(tmp_path / "file").items()} == {"counts": [7, 2]}
    with pytest.raises(gw.InvalidArgument, match="no operator changes a Buffer"):
        model.counts += 1
    with pytest.raises(gw.InvalidArgument, match="counts is a Buffer"):
        model.counts = model.plain * 0.9


class Language(gw.Module):
    def __init__(self, dropout=0, call=lambda function, x: function(x)):
        gw.set_seed(1)
        self.tokens, self.norm = gw.Embedding(11, 8, deviation=0.5), gw.LayerNorm(8)
        self.qkv, self.head = gw.Linear(8, 24), gw.Linear(8, 11, bias=False)
        self.head.weight = self.tokens.weight
        self.dropout, self.call = dropout, call

    def block(self, x):
        return x + gw.GELU("tanh")(gw.causal_attention(self.qkv(self.norm(x)), 2, dropout=self.dropout))

    def loss(self, batch):
        x = self.tokens(batch["x"][:, :-1])
        for _ in range(2):
            x = self.call(self.block, x)
        return gw.cross_entropy(self.head(x).reshape(-1, 11), batch["x"][:, 1:].flatten(), ignore_index=3)

    def trained(self, world):
        with gw.Trainer(world, self, self.loss, gw.SGD(0.2)) as trainer:
            return [trainer.step(TOKENS).loss for _ in range(3)]


def test_a_transformer_with_tied_weights_trains_as_pytorchs(alone):
    model = Language()
    twin = nn.ModuleDict({"tokens": nn.Embedding(11, 8), "norm": nn.LayerNorm(8), "qkv": nn.Linear(8, 24)})
    twin.load_state_dict({name: torch.tensor(value) for name, value in state_of(model).items()})
    optimizer, tokens = torch.optim.SGD(twin.parameters(), 0.2), torch.tensor(TOKENS)
    for ours in model.trained(alone):
        x = twin.tokens(tokens[:, :-1])
        for _ in range(2):
            parts = twin.qkv(twin.norm(x)).unflatten(2, (3, 2, 4)).permute(2, 0, 3, 1, 4)
            attended = F.scaled_dot_product_attention(*parts, is_causal=True).transpose(1, 2).flatten(2)
            x = x + F.gelu(attended, approximate="tanh")
        loss = F.cross_entropy(F.linear(x, twin.tokens.weight).mT, tokens[:, 1:], ignore_index=3)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        assert ours == pytest.approx(loss.item(), rel=1e-4)
    assert_same_state(model, twin)


def test_recomputing_changes_no_loss_even_with_dropout(alone):
    losses = Language(0.3).trained(alone)
    assert Language(0.3, gw.recompute).trained(alone) == pytest.approx(losses, rel=1e-6)
    assert Language().trained(alone) != pytest.approx(losses, rel=1e-3)


def test_recompute_calls_twice_passes_exceptions_on_and_lets_go():
    calls, x = [], gw.Tensor([3.0], requires_grad=True)

    def scale(value, by):
        calls.append(by)
        if len(calls) == 4:
            raise KeyError("second time")
        return gw.square(value) * by

    gw.recompute(scale, x, by=2).backward()
    assert (x.grad.item(), calls) == (12, [2, 2])
    with pytest.raises(KeyError, match="second time"):
        gw.recompute(scale, x, by=2).backward()

    layer = gw.Linear(1, 1)
    watch, y = weakref.ref(layer), gw.recompute(layer, x.reshape(1, 1))
    del layer
    y.backward()
    gc.collect()
    assert watch() is None


def test_accuracy_leaves_out_ignored_labels():
    assert gw.accuracy(np.eye(3), [0, -100, 1], ignore_index=-100).item() == 0.5


def test_bf16_rounds_the_inputs_of_a_product():
    if not gw.has_bf16():
        pytest.skip("this processor has no bfloat16")
    a, b = torch.randn(2, 256, 256, generator=torch.Generator().manual_seed(0))
    try:
        gw.set_precision("bf16")
        rounded = gw.linear(a, b)
    finally:
        gw.set_precision("fp32")
    assert_allclose(rounded, F.linear(a.bfloat16().float(), b.bfloat16().float()), atol=1e-3)
    assert_allclose(gw.linear(a, b), F.linear(a, b), atol=1e-3)


def test_bad_choices_are_named():
    with pytest.raises(gw.InvalidArgument, match="'fp16', and must be one of"):
        gw.set_precision("fp16")
    with pytest.raises(gw.InvalidArgument, match="form is 'none'"):
        gw.gelu([1.0], "none")
    with pytest.raises(gw.InvalidArgument, match="Embedding: every size must be at least 1"):
        gw.Embedding(0, 4)
