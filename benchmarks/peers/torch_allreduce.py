#!/usr/bin/env python3
"""The slowest rank's median time of an in-place float32 sum by torch: `bytes microseconds` a line.

torchrun --standalone --nproc-per-node 2 torch_allreduce.py 8 4096 1048576
"""

import argparse
import os
import statistics
import time
from pathlib import Path

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sizes", type=int, nargs="+", metavar="BYTES")
parser.add_argument("--backend", default="gloo")
parser.add_argument("--store", type=Path, help="meet through this new file, not at a port of all interfaces")
args = parser.parse_args()

if args.backend == "gradwire":
    import gradwire.torch  # noqa: F401 (it registers the backend)

torch.set_num_threads(1)
dist.init_process_group(
    args.backend,
    args.store.resolve().as_uri() if args.store else "env://",
    rank=int(os.environ["RANK"]),
    world_size=int(os.environ["WORLD_SIZE"]),
)
for size in args.sizes:
    source = torch.rand(size // 4)
    data = source.clone()
    times = []
    for _ in range(max(9, min(300, (256 << 20) // size))):
        data.copy_(source)
        dist.barrier()
        start = time.perf_counter()
        dist.all_reduce(data)
        times.append(time.perf_counter() - start)
    slowest = torch.tensor(statistics.median_high(times), dtype=torch.float64)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    if dist.get_rank() == 0:
        print(size, round(slowest.item() * 1e6, 3), flush=True)
dist.destroy_process_group()
