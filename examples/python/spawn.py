"""Fits a line to data that lies on three workers. It needs no launcher: `python spawn.py`, or a notebook."""

import gradwire as gw
import numpy as np


def fit(samples: int) -> list[float]:
    with gw.init() as world:
        random = np.random.default_rng(world.rank)
        x = np.stack([random.normal(size=samples), np.ones(samples)], axis=1)
        y = x @ [3.0, -1.0] + random.normal(scale=0.1, size=samples)
        weights = np.zeros(2)
        for _ in range(100):
            gradient = x.T @ (x @ weights - y) / samples
            world.allreduce(gradient, op="average")
            weights -= 0.2 * gradient
        return [round(float(weight), 2) for weight in weights]


for rank, (slope, offset) in enumerate(gw.spawn(fit, 3, args=[1000])):
    print(f"rank {rank}: slope {slope}, offset {offset}")
