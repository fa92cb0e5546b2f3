"""Common uses of torch.distributed. As a program for four ranks, it checks each against Gloo."""

import os
import sys
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch_jobs import joined


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 8))


def inputs(step, share):
    return torch.randn(8, 8, generator=torch.Generator().manual_seed(100 * step + share))


def weights_of(model):
    return [
        (each.full_tensor() if isinstance(each, DTensor) else each).detach() for each in model.parameters()
    ]


def trained(model, steps=4, optimizer=None, share=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), 0.1)
    for step in range(steps):
        optimizer.zero_grad()
        model(inputs(step, dist.get_rank() if share is None else share)).square().mean().backward()
        optimizer.step()
    return weights_of(model)


def static_graph():
    return trained(DistributedDataParallel(mlp(), static_graph=True, gradient_as_bucket_view=True))


def compiled():
    return trained(torch.compile(DistributedDataParallel(mlp()), backend="aot_eager"))


def uneven_inputs():
    model = DistributedDataParallel(mlp())
    with model.join():
        trained(model, steps=1 + dist.get_rank())
    return weights_of(model)


def hooked(hook, make_state=lambda: None):
    model = DistributedDataParallel(mlp())
    model.register_comm_hook(make_state(), hook)
    return trained(model)


def zero():
    model = DistributedDataParallel(mlp())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1, momentum=0.9)
    weights = trained(model, optimizer=optimizer)
    optimizer.consolidate_state_dict()
    return weights


def hybrid_sharding():
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard"))
    return trained(fully_shard(mlp(), mesh=mesh))


def tensor_parallel():
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    model = parallelize_module(mlp(), mesh["tensor"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    return trained(fully_shard(model, mesh=mesh["data"]), share=mesh["data"].get_local_rank())


def redistribution():
    rows = distribute_tensor(inputs(0, dist.get_rank())[:7], init_device_mesh("cpu", (4,)), [Shard(0)])
    columns = rows.redistribute(placements=[Shard(1)])
    return [columns.to_local(), (columns @ columns.T).redistribute(placements=[Replicate()]).to_local()]


def pipeline():
    rank, stage = dist.get_rank(), mlp()
    schedule = Schedule1F1B(PipelineStage(stage, rank, 4, torch.device("cpu")), 4, nn.functional.mse_loss)
    schedule.step(*[inputs(0, 0)] * (rank == 0), target=inputs(1, 0) if rank == 3 else None)
    return [each.grad for each in stage.parameters()]


def saved_in_the_background():
    folder, mesh = Path(sys.argv[1], f"of-{dist.get_backend()}"), init_device_mesh("cpu", (4,))
    model, other = fully_shard(mlp(), mesh=mesh), fully_shard(mlp(), mesh=mesh)
    trained(model)
    saving = dcp.async_save(model.state_dict(), checkpoint_id=folder, process_group=dist.new_group())
    trained(model)
    saving.result()
    dcp.load(other.state_dict(), checkpoint_id=folder)
    return weights_of(other)


def loaded_from_rank_0():
    model = fully_shard(mlp(), mesh=init_device_mesh("cpu", (4,)))
    whole = {name: 2 * each for name, each in mlp().state_dict().items() if dist.get_rank() == 0}
    options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    set_model_state_dict(model, whole, options=options)
    return weights_of(model)


RECIPES = {
    each.__name__: each
    for each in (
        static_graph,
        compiled,
        uneven_inputs,
        zero,
        hybrid_sharding,
        tensor_parallel,
        redistribution,
        pipeline,
        saved_in_the_background,
        loaded_from_rank_0,
    )
} | {
    "fp16": partial(hooked, default_hooks.fp16_compress_hook),
    "power_sgd": partial(
        hooked,
        powerSGD_hook.powerSGD_hook,
        partial(powerSGD_hook.PowerSGDState, None, start_powerSGD_iter=2),
    ),
}

if __name__ == "__main__":
    names, results = sys.argv[2:] or list(RECIPES), []
    for backend in "gradwire", "gloo":
        with joined(backend, sys.argv[1]):
            results.append({name: RECIPES[name]() for name in names})
            if backend == "gloo":
                for name in names:
                    ours, theirs = ({name: each[name]} for each in results)
                    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-4 if name == "fp16" else 1e-6)
                print("all are as with Gloo", flush=True)
                dist.barrier()
                os._exit(0)  # Gloo's teardown after DDP sometimes hangs
