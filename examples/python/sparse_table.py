"""Logistic regression on hashed features: gradwire run -n 2 --servers 1 -- python sparse_table.py"""

import sys

import gradwire as gw
import numpy as np

world = gw.init()
if world.role == "server":
    sys.exit(gw.serve(world))

features = np.random.default_rng(0).integers(2**63, size=1000)
random = np.random.default_rng(world.rank)

with gw.ParameterClient(world) as client:
    table = client.sparse("weights", gw.SparseOptions(width=1, optimizer=gw.FTRL(lr=0.5), initial_range=0))
    weights = np.empty((256, 5, 1), np.float32)
    for _ in range(200):
        keys = random.choice(features, size=(256, 5))
        labels = (keys % 2).sum(axis=1) > 2

        table.pull(keys, weights)
        errors = 1 / (1 + np.exp(-weights.sum(axis=(1, 2)))) - labels
        table.push_async(keys, np.repeat(errors, 5).astype(np.float32))  # no worker waits for another

    if world.rank == 0:
        print(f"{table.counts().rows} rows, accuracy {np.mean(abs(errors) < 0.5):.3f}")
