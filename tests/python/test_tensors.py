"""Tensors, ops and modules, against PyTorch."""

import copy
import operator
import pickle

import gradwire as gw
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_train
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.torch import load_file, save_file

LABELS = np.array([2, 0, 1, 3])
PLACES = np.array([[1, 1], [0, 3], [2, 0], [3, 2]])
SQUARE = [(4, 4)]
PAIR = [(4, 4), (4,)]
IMAGES = [(2, 3, 7, 6)]

# name: (the inputs' shapes, gradwire's function, and PyTorch's if it is spelled otherwise)
OPS = {
    "arithmetic": (PAIR, lambda a, b: (2 - a) * b / (3 + b * b) + 1 / (1 + a**2) - abs(-a), None),
    "comparisons": (PAIR, lambda a, b: a * (a < b) + a * (a >= 0.5) + b * (a != b) + b * (a == a), None),
    "matmul": ([(3, 4), (4, 5)], lambda a, b: a @ b, None),
    "reductions": (SQUARE, lambda a: a.sum(0) * a.mean(1, keepdims=True) + a.sum() + a.mean(), None),
    "shapes": ([(2, 3, 4)], lambda a: a.transpose(0, 2).reshape(-1, 2, 2).flatten(1).clone(), None),
    "indexing": ([(3, 4, 5)], lambda a: a[1:, ..., -2][None, 0] + a[2, :, 1:2] + a[0][3:9, 0], None),
    "extremes": (
        PAIR,
        lambda a, b: gw.maximum(a, b) * gw.minimum(a, b),
        lambda a, b: a.maximum(b) * a.minimum(b),
    ),
    "where": (PAIR, lambda a, b: gw.where(a > 0, a, b), lambda a, b: torch.where(a > 0, a, b)),
    "exp": (SQUARE, lambda a: gw.log(1 + gw.exp(a)), F.softplus),
    "sqrt": (SQUARE, lambda a: gw.sqrt(gw.square(a) + 1), lambda a: (a * a + 1).sqrt()),
    "clamp": (SQUARE, lambda a: gw.clamp(a, high=0.3), lambda a: a.clamp(max=0.3)),
    "relu": (SQUARE, gw.relu, F.relu),
    "leaky_relu": (SQUARE, gw.leaky_relu, F.leaky_relu),
    "sigmoid": (SQUARE, gw.Sigmoid(), torch.sigmoid),
    "tanh": (SQUARE, gw.Tanh(), torch.tanh),
    "gelu": (SQUARE, gw.gelu, F.gelu),
    "gelu_tanh": (SQUARE, gw.GELU("tanh"), torch.nn.GELU("tanh")),
    "embedding": (SQUARE, lambda a: gw.embedding(PLACES, a), lambda a: F.embedding(torch.tensor(PLACES), a)),
    "layer_norm": (
        [*PAIR, (4,)],
        lambda x, w, b: gw.layer_norm(x, w, b, eps=0.1) + gw.layer_norm(x),
        lambda x, w, b: F.layer_norm(x, [4], w, b, 0.1) + F.layer_norm(x, [4]),
    ),
    "batch_norm": (
        [*IMAGES, (3,), (3,)],
        lambda x, w, b: gw.batch_norm(x, None, None, w, b, eps=0.1),
        lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True, eps=0.1),
    ),
    "causal_attention": (
        [(2, 5, 12)],
        lambda qkv: gw.causal_attention(qkv, 1),
        lambda qkv: F.scaled_dot_product_attention(*qkv.chunk(3, -1), is_causal=True),
    ),
    "softmax": (SQUARE, gw.softmax, lambda a: a.softmax(-1)),
    "log_softmax": (SQUARE, lambda a: gw.log_softmax(a, 0), lambda a: a.log_softmax(0)),
    "cat": ([(2, 3), (2, 1)], lambda *parts: gw.cat(parts, 1), lambda *parts: torch.cat(parts, 1)),
    "gather": (SQUARE, lambda a: gw.gather(a, 1, PLACES), lambda a: a.gather(1, torch.tensor(PLACES))),
    "linear": ([(2, 4), (3, 4), (3,)], gw.linear, F.linear),
    "pairwise_dots": ([(2, 3, 4)], gw.pairwise_dots, lambda a: (a @ a.mT)[:, [1, 2, 2], [0, 0, 1]]),
    "conv2d": (
        [*IMAGES, (4, 3, 3, 2)],
        lambda x, w: gw.conv2d(x, w, None, (2, 1), (1, 0)),
        lambda x, w: F.conv2d(x, w, None, (2, 1), (1, 0)),
    ),
    "max_pool2d": (IMAGES, gw.MaxPool2d((3, 2)), torch.nn.MaxPool2d((3, 2))),
    "avg_pool2d": (IMAGES, gw.AvgPool2d(3, 2, 1), torch.nn.AvgPool2d(3, 2, 1)),
    "cross_entropy": (
        SQUARE,
        lambda a: gw.cross_entropy(a, LABELS, reduction="none"),
        lambda a: F.cross_entropy(a, torch.tensor(LABELS), reduction="none"),
    ),
    "ignore_index": (
        SQUARE,
        lambda a: gw.cross_entropy(a, LABELS, ignore_index=1),
        lambda a: F.cross_entropy(a, torch.tensor(LABELS), ignore_index=1),
    ),
    "binary": (
        [(4,)],
        lambda a: gw.binary_cross_entropy_with_logits(a, LABELS > 1, reduction="sum"),
        lambda a: F.binary_cross_entropy_with_logits(a, torch.tensor(LABELS > 1).float(), reduction="sum"),
    ),
    "mse_loss": (SQUARE * 2, gw.mse_loss, F.mse_loss),
    "custom_op": (
        SQUARE,
        lambda a: gw.custom_op("sin", [a], lambda xs: np.sin(xs[0].detach().numpy()), sin_backward),
        torch.sin,
    ),
}


def sin_backward(inputs, output, gradient):
    return [np.cos(inputs[0].detach().numpy()) * gradient]


@pytest.mark.parametrize("name", OPS)
def test_values_and_gradients_are_pytorchs(name):
    shapes, ours, theirs = OPS[name]
    random = np.random.default_rng(0)
    arrays = [random.normal(size=shape).astype(np.float32) for shape in shapes]
    our_inputs = [gw.Tensor(array, requires_grad=True) for array in arrays]
    their_inputs = [torch.tensor(array, requires_grad=True) for array in arrays]
    output, expected = ours(*our_inputs), (theirs or ours)(*their_inputs)
    assert output.shape == expected.shape
    assert_allclose(output.detach(), expected.detach(), rtol=1e-5, atol=1e-5)
    weights = random.normal(size=output.shape).astype(np.float32)
    (weights * output).sum().backward()
    (torch.tensor(weights) * expected).sum().backward()
    for our_input, their_input in zip(our_inputs, their_inputs, strict=True):
        assert_allclose(our_input.grad, their_input.grad, rtol=1e-4, atol=1e-5)


def test_memory_is_shared_both_ways():
    values = np.zeros((2, 3), np.float32)
    tensor = gw.from_dlpack(values)
    values[1, 1] = 4
    assert tensor.tolist() == values.tolist()
    assert tensor.numpy().ctypes.data == torch.from_dlpack(tensor).data_ptr() == values.ctypes.data
    assert not np.shares_memory(gw.Tensor(values).numpy(), values)
    values.flags.writeable = False
    assert not gw.from_dlpack(values).numpy().flags.writeable


def test_what_cannot_be_borrowed_is_copied_rightly():
    values = np.arange(24).reshape(4, 6)
    awkward = [
        values.T,
        values[::-1, ::2],
        values.astype(">f4"),
        values.astype("f2"),
        values.astype("i2"),
        values > 9,
    ]
    for each in [*awkward, values.tolist(), torch.tensor(values).T]:
        assert_array_equal(gw.Tensor(each), np.asarray(each))
    with pytest.raises(gw.InvalidArgument, match="not C-contiguous"):
        gw.from_dlpack(values.T)


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda: gw.zeros((2, 3)) @ gw.zeros((2, 3)), r"\[2, 3\]"),
        (lambda: gw.Tensor(["a"]), "real numbers"),
        (lambda: gw.Tensor(np.ma.masked_less([1, 2], 2)), "mask"),
        (lambda: gw.zeros(2).item(), "one element"),
        (lambda: gw.zeros(2)[::2], "without a step"),
        (lambda: gw.zeros(2, device="gpu"), "gpu"),
        (lambda: gw.Parameter([1]).numpy(), "detach"),
        (lambda: gw.leaky_relu([-1], gw.Parameter(0.1)), "leaky_relu: no gradient"),
        (lambda: gw.normal(2, deviation=gw.Parameter(1)), "normal: no gradient"),
        (lambda: gw.zeros(2) ** gw.Parameter(2), "pow: no gradient"),
        (lambda: operator.isub(gw.Parameter([1]), 1), "in place"),
        (lambda: gw.cross_entropy(gw.zeros((1, 2)), [2]), "2"),
        (lambda: gw.Linear(0, 2), "at least 1"),
    ],
)
def test_misuse_is_named(misuse, words):
    with pytest.raises(gw.InvalidArgument, match=words):
        misuse()


def test_scopes():
    weight = gw.Parameter(np.ones(1000))
    with gw.no_grad():
        assert not (weight * 2).requires_grad
    assert set(gw.dropout(weight, 0.5).tolist()) == {1}
    with gw.training_mode():
        assert set(gw.dropout(weight, 0.5).tolist()) == {0, 2}
    assert not gw.is_training()


def python_cnn():
    return gw.Sequential(
        gw.Conv2d(1, 32, 3, padding=1), gw.ReLU(), gw.MaxPool2d(2),
        gw.Conv2d(32, 64, 3, padding=1), gw.ReLU(), gw.MaxPool2d(2),
        gw.Flatten(), gw.Linear(64 * 7 * 7, 128), gw.ReLU(), gw.Linear(128, 10),
    )  # fmt: skip


@pytest.mark.parametrize("make", [python_cnn, lambda: gw.make_model("cnn")], ids=["python", "built-in"])
def test_weights_go_to_pytorch_and_back(make, tmp_path):
    ours, theirs, images = make(), torch_train.cnn(), torch.randn(3, 1, 28, 28)
    gw.save_weights(ours, tmp_path / "ours")
    theirs.load_state_dict(load_file(tmp_path / "ours"))
    for model in ours, pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours):
        assert_allclose(model(images).detach(), theirs(images).detach(), atol=1e-5)

    theirs = torch_train.cnn()
    save_file(theirs.state_dict(), tmp_path / "theirs")
    gw.load_weights(ours, tmp_path / "theirs")
    assert_allclose(ours(images).detach(), theirs(images).detach(), atol=1e-5)


def test_parameters_are_found_named_and_frozen():
    class Tied(gw.Module):
        def __init__(self):
            self.blocks = [gw.Linear(2, 2), {"gate": gw.Linear(2, 1, bias=False)}]
            self.scale = gw.Parameter(1)
            self.again, self.itself, self.constant = self.blocks[0].weight, self, gw.zeros(2)

    model = Tied()
    model.freeze("blocks.*")
    assert {name: each.requires_grad for name, each in model.parameters().items()} == {
        "scale": True,
        "again": True,
        "blocks.0.bias": False,
        "blocks.1.gate.weight": False,
    }
