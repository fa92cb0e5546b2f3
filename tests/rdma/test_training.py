"""Training over RDMA gives the very weights that TCP gives."""

import json
import random
import struct

import pytest
from fabric import apart, each_rdma_transport
from processes import Processes

STEPS = 3


def write_idx(path, shape, values):
    path.write_bytes(struct.pack(f">{1 + len(shape)}I", 0x800 + len(shape), *shape) + values)


@pytest.fixture(scope="module")
def train(build, tmp_path_factory):
    """Trains over a transport, once, and gives the model's file. NumPy is slow to load in the guest."""
    data = tmp_path_factory.mktemp("data")
    for split, count in (("train", 40), ("t10k", 10)):
        write_idx(
            data / f"{split}-images-idx3-ubyte", (count, 28, 28), random.Random(0).randbytes(count * 784)
        )
        write_idx(data / f"{split}-labels-idx1-ubyte", (count,), bytes(label % 10 for label in range(count)))
    models = {}

    def over(transport):
        if transport not in models:
            out = tmp_path_factory.mktemp(transport)
            command = [build / "bin/gradwire", "train", "--model", "cnn", "--data", data, "--out", out]
            with Processes(tmp_path_factory.mktemp("output")) as processes:
                flags = ["--steps", STEPS, "--batch", 8, "--threads", 1]
                ranks = processes.run_ranks(command + flags, 2, apart(transport), timeout=600)
            assert [rank.returncode for rank in ranks] == [0, 0], ranks
            summary = json.loads(ranks[0].stdout.splitlines()[-1])
            assert (summary["transport"], summary["steps"]) == (transport, STEPS)
            models[transport] = (out / "model.safetensors").read_bytes()
        return models[transport]

    return over


@each_rdma_transport
def test_the_weights_are_those_of_tcp(train, fabric, transport):
    before = [fabric.sent_bytes("veth0"), fabric.sent_bytes("veth1")]
    model = train(transport)
    for interface, start in zip(["veth0", "veth1"], before, strict=True):
        assert fabric.sent_bytes(interface) - start > 0.99 * STEPS * len(model)
    assert model == train("tcp")
