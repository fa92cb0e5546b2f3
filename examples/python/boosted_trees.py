"""LightGBM on the rows of all workers: gradwire run -n 2 -- python boosted_trees.py"""

import gradwire as gw
import gradwire.lightgbm
import lightgbm
import numpy as np

with gw.init() as world:
    # Each worker has rows of its own.
    random = np.random.default_rng(world.rank)
    x = random.normal(size=(5000, 10))
    y = x[:, 0] * x[:, 1] + x[:, 2] + random.normal(scale=0.3, size=len(x)) > 0

    booster = gradwire.lightgbm.train(
        world,
        {"objective": "binary", "metric": "binary_error", "verbosity": -1},
        lightgbm.Dataset(x[:4000], y[:4000]),
        num_boost_round=500,
        valid_sets=[lightgbm.Dataset(x[4000:], y[4000:])],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )
    if world.rank == 0:
        error = booster.best_score["valid_0"]["binary_error"]
        print(f"{booster.num_trees()} trees, accuracy {1 - error:.3f}")
