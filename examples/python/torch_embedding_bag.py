"""DDP, with rows on a server: gradwire run -n 2 --servers 1 -- python torch_embedding_bag.py"""

import sys

import gradwire as gw
import gradwire.torch
import torch
import torch.distributed as dist

world = gw.init()
if world.role == "server":
    sys.exit(gw.serve(world))
dist.init_process_group("gradwire")
torch.manual_seed(world.rank)

with gw.ParameterClient(world) as client:
    table = client.sparse("items", gw.SparseOptions(width=8, optimizer=gw.Adagrad(lr=0.3)))
    bag = gradwire.torch.EmbeddingBag(table, mode="sum")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(bag, torch.nn.Linear(8, 2)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    for _ in range(100):
        items = torch.randint(200, (128, 3))
        labels = ((items % 2).sum(1) > 1).long()
        logits = model(items * 10**15)  # any 64-bit keys will do
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, labels).backward()
        optimizer.step()
        bag.step()

    if world.rank == 0:
        print(f"{table.counts().rows} rows, accuracy {(logits.argmax(1) == labels).float().mean():.3f}")
dist.destroy_process_group()
