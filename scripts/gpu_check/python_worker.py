"""One rank of a check of the Python package: SCENARIO DEVICE. It prints its figures as JSON."""

import contextlib
import copy
import faulthandler
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

import gradwire as gw
import gradwire.torch  # it registers the backend
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

STEPS = 6
SAMPLES = 48
WIDTH = 512


def samples() -> tuple[Tensor, Tensor]:
    torch.manual_seed(0)
    return torch.randn(SAMPLES, WIDTH), torch.randint(10, (SAMPLES,))


def weights_of(model: nn.Module) -> Tensor:
    return nn.utils.parameters_to_vector(model.parameters()).detach().cpu().double()


def descend(model: nn.Module, x: Tensor, y: Tensor) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(STEPS):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()


def distance_from_float64(first: nn.Module, weights: Tensor) -> str:
    """Trains `first` alone, on the CPU and on all samples."""
    start, (x, y) = weights_of(first), samples()
    descend(first.double(), x.double(), y)
    error = float((weights - weights_of(first)).norm() / (start - weights_of(first)).norm())
    figures = f"off float64's weights by {error:.1e} of their change"
    if not error < 1e-4:  # NaN fails too
        sys.exit(figures)
    return figures


def train_with_ddp(backend: str, device: str) -> str:
    x, y = samples()
    model = nn.Sequential(
        nn.Linear(WIDTH, 1024), nn.Tanh(), nn.Linear(1024, 1024), nn.Tanh(), nn.Linear(1024, 10)
    )
    first = copy.deepcopy(model)
    dist.init_process_group(backend)
    mine = slice(dist.get_rank(), None, dist.get_world_size())
    # On the default stream, a missing wait might not show.
    with contextlib.nullcontext() if device == "cpu" else torch.cuda.stream(torch.cuda.Stream()):
        shared = nn.parallel.DistributedDataParallel(model.to(device), bucket_cap_mb=1)
        descend(shared, x[mine].to(device), y[mine].to(device))
        weights = weights_of(model)
    dist.destroy_process_group()
    return distance_from_float64(first, weights)


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def lose_rank_in_allreduce(device: str) -> str:
    world = gw.init(elastic=True)
    size = world.size
    values = torch.empty(16 << 20, device=device)

    def count_ranks(ranks: gw.Communicator) -> None:
        ranks.allreduce(values.fill_(1))
        if not values.eq(ranks.size).all():
            sys.exit(f"a call of {ranks.size} ranks ended well, but left a wrong sum")

    count_ranks(world)
    if world.rank == size - 1:
        threading.Timer(0.2, die).start()
    with contextlib.suppress(gw.PeerLost):
        while True:
            start = time.monotonic()
            count_ranks(world)
    waited = time.monotonic() - start
    with world.shrink() as rest:
        count_ranks(rest)
    return f"the call failed after {waited:.2f} s, and the survivors' sum is right"


def die_in_third(done: gw.StepResult) -> None:
    if done.step == 3:
        die()


def lose_rank_in_training(device: str) -> str:
    x, y = samples()
    gw.set_seed(0)
    model = gw.Sequential(gw.Linear(WIDTH, 1024), gw.Tanh(), gw.Linear(1024, 10))
    first = nn.Sequential(nn.Linear(WIDTH, 1024), nn.Tanh(), nn.Linear(1024, 10))

    def state() -> dict[str, Tensor]:
        return {name: torch.from_dlpack(each.detach()) for name, each in model.parameters().items()}

    def loss(batch: gw.Batch) -> gw.Tensor:
        return gw.cross_entropy(model(batch["x"]), batch["y"])

    first.load_state_dict(state())
    with gw.init(elastic=True) as world:
        size = world.size
        is_victim = world.rank == size - 1
        with gw.Trainer(world, model, loss, gw.SGD(0.1), device=device, elastic=True) as trainer:
            data = {"x": x.numpy(), "y": y.numpy()}
            trainer.fit(data, steps=STEPS, batch=SAMPLES, on_step=die_in_third if is_victim else None)
            way = trainer.transport
        if world.size != size - 1:
            sys.exit("no rank was lost")
    gw.synchronize()
    weights = torch.cat([each.flatten() for each in state().values()]).cpu().double()
    return f"{way}; {distance_from_float64(first, weights)}"


SCENARIOS: dict[str, Callable[[str], str]] = {
    "ddp": partial(train_with_ddp, "gradwire"),
    "plugin": partial(train_with_ddp, "nccl"),
    "allreduce": lose_rank_in_allreduce,
    "training": lose_rank_in_training,
}

if __name__ == "__main__":
    faulthandler.register(signal.SIGTERM, chain=True)  # so that the log shows where a late rank was
    figures = SCENARIOS[sys.argv[1]](sys.argv[2])
    print(json.dumps({"figures": figures}), flush=True)
