"""PyTorch and LightGBM, on two workers and a server."""

import sys

import gradwire as gw

world = gw.init()
if world.role == "server":
    sys.exit(gw.serve(world))


def pytorch():
    import gradwire.torch
    import torch
    import torch.distributed as dist

    dist.init_process_group("gradwire", store=dist.FileStore("store"), rank=world.rank, world_size=world.size)
    group = dist.new_group([0, 1], pg_options={"transport": "tcp"})
    assert isinstance(group, gradwire.torch.ProcessGroup)
    dist.all_reduce(total := torch.tensor(world.rank + 1), group=group)
    assert (total, group.communicator.transport) == (3, "tcp")
    dist.destroy_process_group()

    with gw.ParameterClient(world) as client:
        table = client.sparse("items", gw.SparseOptions(width=1, optimizer=gw.SGD(1), initial_range=0))
        bag = gradwire.torch.EmbeddingBag(
            table, "sum", include_last_offset=False, padding_idx=9, synchronous=True
        )
        keys = torch.tensor([[5, 9]])
        bag(keys).sum().backward()
        bag.step(lr=2, scale=1)
        assert bag(keys).item() == -2


def boosted_trees():
    import gradwire.lightgbm
    import lightgbm
    import numpy as np

    x = np.random.default_rng(world.rank).normal(size=(200, 1))
    params = {"objective": "binary", "verbosity": -1}
    booster = gradwire.lightgbm.train(world, params, lightgbm.Dataset(x, x[:, 0] > 0), num_boost_round=5)
    assert (booster.predict([[-1], [1]]) > 0.5).tolist() == [False, True]


pytorch()
boosted_trees()
