"""`lr` and `dlrm` in PyTorch, from the files of a run. It follows docs/recommenders.md, not the C++."""

import itertools
import json

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from sample_order import mix, shuffled
from servers import table_of
from torch import nn

CHUNK = 65_536

torch.set_num_threads(1)


def mlp(*widths):
    layers = [part for pair in itertools.pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class Model(nn.Module):
    """Has a row for each of `keys`: the run's own, or else the one that the key starts with."""

    def __init__(self, out, keys):
        super().__init__()
        self.config = config = json.loads((out / "config.json").read_text())
        table, numeric = config["embedding"], config.get("numeric_columns", 0)
        width = table["width"]
        if config["model"] == "lr":
            self.bias = nn.Parameter(torch.empty(1))
            self.weight = nn.Parameter(torch.empty(1, numeric)) if numeric else None
        elif config["format"] == "libsvm":
            self.top = mlp(2 * width, *config["top"], 1)
        else:
            vectors = config["categorical_columns"] + 1
            self.bottom = mlp(numeric or 1, *config["bottom"], width).append(nn.ReLU())
            self.top = mlp(width + vectors * (vectors - 1) // 2, *config["top"], 1)
        self.load_state_dict(load_file(out / "model.safetensors"), strict=True)
        self.dense = list(self.parameters())

        self.keys = np.unique(keys)
        words = mix(mix(table["seed"], self.keys.view(np.uint64))[:, None], np.arange((width + 1) // 2))
        fractions = (words.view(np.int32)[:, :width] >> 8).astype(np.float32) / 2**23
        rows = fractions * np.float32(table["initial_range"])
        if saved := table_of(out):
            _, here, there = np.intersect1d(self.keys, saved["keys"], return_indices=True)
            rows[here] = saved["rows"][there]
        self.embedding = nn.EmbeddingBag.from_pretrained(torch.tensor(rows), False, mode="sum", sparse=True)

    def bags(self, keys, values, size):
        """Sums each `size` places of a line. Empty places are left out."""
        keys, used = keys.reshape(-1, size), keys.reshape(-1, size) != -1
        offsets = torch.tensor(np.cumsum(used.sum(1)) - used.sum(1))
        weights = None if values is None else torch.tensor(values.reshape(-1, size)[used])
        return self.embedding(torch.tensor(np.searchsorted(self.keys, keys[used])), offsets, weights)

    def forward(self, samples, lines):
        x, keys = torch.tensor(samples.x[lines]), samples.keys[lines]
        values = None if samples.values is None else samples.values[lines]
        if self.config["model"] == "lr":
            dense = self.bias if self.weight is None else F.linear(x, self.weight, self.bias)
            return (self.bags(keys, values, keys.shape[1]) + dense)[:, 0]
        vectors = self.bags(keys, values, 1).reshape(*keys.shape, -1)
        if self.config["format"] == "libsvm":
            i, j = torch.tril_indices(keys.shape[1], keys.shape[1], -1)
            return self.top(torch.cat([vectors.sum(1), (vectors[:, i] * vectors[:, j]).sum(1)], 1))[:, 0]
        dense = self.bottom(x if x.shape[1] else torch.ones(len(x), 1))
        vectors = torch.cat([dense[:, None], vectors], 1)
        i, j = torch.tril_indices(vectors.shape[1], vectors.shape[1], -1)
        return self.top(torch.cat([dense, (vectors @ vectors.mT)[:, i, j]], 1))[:, 0]

    @torch.no_grad()
    def logits(self, samples):
        parts = [self(samples, slice(start, start + 4096)) for start in range(0, len(samples.y), 4096)]
        return torch.cat(parts).double().numpy()


def batches(lines, batch, seed=0):
    """The lines of each step of a first epoch, for a batch that divides a chunk."""
    for start in range(0, lines, CHUNK):
        order = shuffled(min(CHUNK, lines - start), seed, 0, start)
        yield from (order[first : first + batch] for first in range(0, len(order), batch))


def train_epoch(model, samples, batch, optimizers):
    """Returns each step's loss."""
    losses = []
    for lines in batches(len(samples.y), batch):
        model.zero_grad()
        loss = F.binary_cross_entropy_with_logits(model(samples, lines), torch.tensor(samples.y[lines]))
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        losses.append(loss.item())
    return losses
