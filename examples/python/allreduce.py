"""The mean of all workers' arrays: gradwire run -n 3 -- python allreduce.py"""

import numpy as np

import gradwire as gw

with gw.init() as world:
    values = np.full(4, world.rank, np.float32)
    world.allreduce(values, op="average")
    if world.rank == 0:
        print(f"mean {values.tolist()} over {world.transport}")
