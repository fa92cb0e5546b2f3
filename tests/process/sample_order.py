"""The order of the data is part of the checkpoint format, so it is spelled out here."""

import numpy as np


def mix(key, counter):
    """SplitMix64, on arrays of uint64."""
    word = np.atleast_1d(np.asarray(key, np.uint64))
    word = word + (np.atleast_1d(np.asarray(counter, np.uint64)) + 1) * 0x9E3779B97F4A7C15
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9
    word = (word ^ word >> 27) * 0x94D049BB133111EB
    return word ^ word >> 31


def shuffled(samples, seed, epoch, before=0):
    """The samples of a chunk that follows `before` others in its epoch."""
    key = mix(mix(seed, int.from_bytes(b"order", "big")), epoch)
    order = list(range(before, before + samples))
    lefts = np.arange(samples, 1, -1, dtype=np.uint64)
    for left, other in zip(lefts.tolist(), (mix(key, before + lefts) % lefts).tolist(), strict=True):
        order[left - 1], order[other] = order[other], order[left - 1]
    return order
