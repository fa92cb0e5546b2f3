#!/usr/bin/env python3
"""What `gradwire-bench train --json` measures, with the loop and the loss in Python."""

import argparse
import json
import statistics
import time

import gradwire as gw
import numpy as np

RANK_BATCH = 64
DISTINCT_BATCHES = 16
WARMUP_STEPS = 5
LEAST_STEPS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=["mlp", "cnn"], required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=4)
    args = parser.parse_args()

    model, world = gw.make_model(args.model), gw.init()
    gw.set_seed(world.rank)
    random = np.random.default_rng(world.rank)
    batches = [
        {"x": gw.normal((RANK_BATCH, 1, 28, 28)), "y": gw.Tensor(random.integers(10, size=RANK_BATCH))}
        for _ in range(DISTINCT_BATCHES)
    ]

    def loss(batch: gw.Batch) -> gw.Tensor:
        return gw.cross_entropy(model(batch["x"]), batch["y"])

    trainer = gw.Trainer(world, model, loss, gw.AdamW(lr=1e-4), threads=args.threads)

    def timed_step(index: int) -> float:
        start = time.perf_counter()
        if trainer.step(batches[index % DISTINCT_BATCHES]).skipped:
            raise gw.Error("a gradient was not finite")
        return time.perf_counter() - start

    warm = [timed_step(index) for index in range(WARMUP_STEPS)]
    world.broadcast(steps := np.array(max(LEAST_STEPS, int(args.seconds / warm[-1]))))
    step_seconds = statistics.median(timed_step(index) for index in range(int(steps)))
    if world.rank == 0:
        print(json.dumps({"step_ms": step_seconds * 1e3}))


if __name__ == "__main__":
    main()
