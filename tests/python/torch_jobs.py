"""Ordinary PyTorch training, for any backend. As a program, it checks gradwire against Gloo."""

import contextlib
import os
import sys
from pathlib import Path

import gradwire.torch  # noqa: F401
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


@contextlib.contextmanager
def joined(backend, folder, **options):
    """Meets through a file, since torch's TCP store would listen on all interfaces."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group(backend, Path(folder, backend).as_uri(), rank=rank, world_size=size, **options)
    yield rank
    dist.destroy_process_group()


class Model(nn.Module):
    def __init__(self, sparse=False):
        super().__init__()
        self.words = nn.Embedding(20, 7, sparse=sparse)
        self.body = nn.Sequential(
            nn.Linear(7, 301), nn.Tanh(), nn.Linear(301, 301), nn.Tanh(), nn.Linear(301, 3)
        )
        self.sometimes = nn.Linear(3, 3)
        self.register_buffer("flags", torch.rand(5) > 0.5)

    def forward(self, words, everything=True):
        y = self.body(self.words(words))
        return self.sometimes(y) if everything else y


def train(model, optimizer, steps, everything=lambda step: True):
    for step in steps:
        generator = torch.Generator().manual_seed(100 * step + dist.get_rank())
        words = torch.randint(20, (8,), generator=generator)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(words, everything(step)), words % 3).backward()
        optimizer.step()


def ddp_weights():
    torch.manual_seed(dist.get_rank())  # DDP gives all the weights of rank 0
    model = Model(sparse=True)
    wrapped = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.005, find_unused_parameters=True)
    train(
        wrapped, torch.optim.SGD(model.parameters(), 0.1), range(4), lambda step: step % 2 == dist.get_rank()
    )
    return model.state_dict()


def sharded(seed):
    torch.manual_seed(seed)
    model, mesh = Model(), init_device_mesh("cpu", (dist.get_world_size(),))
    for part in model.body, model:
        fully_shard(part, mesh=mesh)
    return model, torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)


def fsdp_weights(checkpoint=None):
    """With a folder, another model takes over half-way, through a distributed checkpoint."""
    model, optimizer = sharded(0)
    train(model, optimizer, range(2))
    if checkpoint:
        dcp.save(dict(zip("mo", get_state_dict(model, optimizer), strict=True)), checkpoint_id=checkpoint)
        model, optimizer = sharded(1)
        state = dict(zip("mo", get_state_dict(model, optimizer), strict=True))
        dcp.load(state, checkpoint_id=checkpoint)
        set_state_dict(model, optimizer, model_state_dict=state["m"], optim_state_dict=state["o"])
    train(model, optimizer, range(2, 4))
    return {name: weight.full_tensor().detach() for name, weight in model.named_parameters()}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with joined("gradwire", folder):
        ours = ddp_weights(), fsdp_weights(folder / "checkpoint")
        communicator = dist.group.WORLD.communicator
        print(communicator.transport, communicator.traffic().sent_bytes)
    with joined("gloo", folder):
        torch.testing.assert_close(ours, (ddp_weights(), fsdp_weights()), rtol=1e-5, atol=1e-6)
        print("the weights are Gloo's", flush=True)
        dist.barrier()
        os._exit(0)  # Gloo's teardown after DDP sometimes hangs
