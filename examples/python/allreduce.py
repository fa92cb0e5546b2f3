"""The mean of all workers' arrays: gradwire run -n 3 -- python allreduce.py"""

import gradwire as gw
import numpy as np

with gw.init() as world:
    values = np.full(4, world.rank, np.float32)
    world.allreduce(values, op="average")
    if world.rank == 0:
        print(f"mean {values.tolist()} over {world.transport}")
