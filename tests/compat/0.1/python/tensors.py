"""Tensors, ops, layers and modules, in one process."""

import gradwire as gw
import numpy as np


def check(tensor, expected):
    np.testing.assert_allclose(np.ravel(tensor.tolist()), np.ravel(expected), atol=1e-4)


gw.set_threads(1)
gw.set_tf32(False)
gw.set_precision("bf16" if gw.has_bf16("cpu") else "fp32")
m = gw.Tensor([[1, 2], [3, 4]], "float32", device="cpu")
check(m @ m, [7, 10, 15, 22])
gw.set_precision("fp32")
x, labels, picture, ones = gw.Tensor([-1.0, 4.0]), [1, 0], m.reshape(1, 1, 2, 2), gw.full(2, 1)

assert (m.shape, m.dtype, m.device, len(m), m[1, 0].item()) == ((2, 2), "float32", "cpu", 2, 3)
assert m.cast("int64").to("cpu").contiguous().clone().numpy().tolist() == [[1, 2], [3, 4]]
assert np.shares_memory(np.from_dlpack(gw.from_dlpack(m.numpy())), np.asarray(m))
gw.set_seed(1)
drawn = gw.uniform(3, 2, 3)
gw.set_seed(1)
check(gw.uniform(3, low=2, high=3), drawn.tolist())
check(gw.normal(1, mean=5, deviation=0) + gw.zeros(1, "float32"), 5)

check((x + 1) * 2 - x / 2, [0.5, 8])
check((x < 4) + (x <= 4) + (x > 4) + (x >= 4) + (x != 4), [3, 2])
check(gw.where(x == 4, -x, 9), [9, -4])
check(gw.maximum(x, 0) + gw.minimum(x, 0), [-1, 4])
check(gw.sqrt(abs(x)) + gw.log(gw.exp(x)) + gw.square(x) + x**3, [0, 86])
check(gw.clamp(x, low=0, high=1) + gw.relu(x) + gw.leaky_relu(x, slope=0.5), [-0.5, 9])
check(gw.sigmoid(x) + gw.tanh(x), [-0.49265, 1.98134])
check(gw.gelu(x), [-0.15866, 3.99987])
check(gw.gelu(x, form="tanh"), [-0.15881, 3.99993])

check(m.sum(0) + m.mean(1), [5.5, 9.5])
assert (m.sum(keepdims=True).shape, picture.flatten().shape, m.argmax().tolist()) == ((1, 1), (4,), [1, 1])
check(gw.softmax(m) + gw.exp(gw.log_softmax(m, axis=1)), [0.53788, 1.46212] * 2)
check(gw.cat([m[1:], m.transpose()], axis=0), [3, 4, 1, 3, 2, 4])
check(gw.gather(m, 1, [[1], [0]]), [2, 3])
check(gw.embedding(labels, m), [3, 4, 1, 2])
check(gw.linear(m, m, ones), [6, 12, 12, 26])
check(gw.pairwise_dots(m[None]), 11)
check(gw.conv2d(picture, picture, None, stride=2, padding=(1, 0)), [11, 11])
check(gw.max_pool2d(picture, (1, 2)) + gw.avg_pool2d(picture, 2, stride=1, padding=0), [4.5, 6.5])
check(gw.layer_norm(m, ones, ones, eps=1e-9), [0, 2, 0, 2])
check(gw.causal_attention([[[0.0, 0, 2], [0, 0, 4]]], 1, dropout=0.5), [2, 3])
check(gw.dropout(m, 0.5), [1, 2, 3, 4])
with gw.training_mode():
    assert gw.is_training()
    mean = gw.Buffer(gw.zeros(2))
    check(gw.batch_norm(m, mean, gw.Buffer(ones), momentum=0.5, eps=1e-9), [-1, -1, 1, 1])
    check(mean, [1, 1.5])

check(gw.cross_entropy(m, labels, reduction="none"), [0.31326, 1.31326])
check(gw.accuracy(m, labels, ignore_index=0), 1)
check(gw.binary_cross_entropy_with_logits(gw.zeros(2), labels, reduction="mean"), 0.69315)
check(gw.mse_loss(m, m + 2, reduction="sum"), 16)

leaf = gw.Tensor(m, requires_grad=True)
squares = gw.recompute(gw.square, leaf)
gw.custom_op("twice", [squares], lambda xs: xs[0] * 2, lambda xs, y, dy: [dy * 2]).sum().backward()
check(leaf.grad, [4, 8, 12, 16])
leaf.clear_grad()
with gw.no_grad():
    assert (leaf.grad, (leaf * leaf).requires_grad, leaf.detach().requires_grad) == (None, False, False)


class Net(gw.Module):
    """The model of files/weights.safetensors."""

    def __init__(self):
        self.stem = gw.Conv2d(2, 1, (1, 2), stride=1, padding=0, bias=False)
        self.head = gw.Linear(3, 2, bias=True)

    def forward(self, x):
        return self.head(x)


net = Net()
gw.load_weights(net, "files/weights.safetensors")
net.move_to("cpu")
check(net([[1.0, 1, 1]]), [11.5, 18.5])
check(net.stem.weight, [1, 2, 3, 4])
assert (net.stem.bias, net.stem.stride, net.stem.padding) == (None, 1, 0)
net.freeze()
net.unfreeze("head.*")
net.scale = gw.Parameter([2.0])
trained = {name for name, each in net.parameters().items() if each.requires_grad}
assert trained == {"scale", "head.weight", "head.bias"}
gw.save_weights(net, "net.safetensors")

layers = gw.Sequential(
    gw.BatchNorm(1, momentum=0.1, eps=1e-5),
    gw.ReLU(),
    gw.MaxPool2d((1, 2)),
    gw.AvgPool2d(1),
    gw.Flatten(),
    gw.LayerNorm(2, eps=1e-9),
    gw.Dropout(0.5),
    gw.GELU("exact"),
    gw.Tanh(),
    gw.Sigmoid(),
)
check(layers(picture), [0.46074, 0.66519])
check(layers[0].running_mean + layers[0].running_var + layers[0].weight + layers[0].bias, 2)
assert list(layers.buffers()) == ["0.running_mean", "0.running_var", "0.num_batches_tracked"]
rows = gw.Embedding(2, 3, deviation=0.1)
check(rows([1]), rows.weight.tolist()[1])
gw.synchronize()
