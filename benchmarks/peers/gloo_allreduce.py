#!/usr/bin/env python3
"""Median time of an in-place float32 sum through torch.distributed: `bytes microseconds` a line.

torchrun --standalone --nproc-per-node 2 gloo_allreduce.py [BACKEND]
"""

import statistics
import sys
import time

import torch
import torch.distributed as dist

torch.set_num_threads(1)
dist.init_process_group(sys.argv[1] if len(sys.argv) > 1 else "gloo")
for size in (8, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 128 << 20):
    source = torch.rand(size // 4)
    data = source.clone()
    times = []
    for _ in range(max(9, min(300, (256 << 20) // size))):
        data.copy_(source)
        dist.barrier()
        start = time.perf_counter()
        dist.all_reduce(data)
        times.append(time.perf_counter() - start)
    if dist.get_rank() == 0:
        print(size, round(statistics.median(times) * 1e6, 2), flush=True)
dist.destroy_process_group()
