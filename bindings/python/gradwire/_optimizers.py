"""Update rules, their rate over time, and what describes a sparse table."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal


@dataclass(frozen=True)
class SGD:
    """Stochastic gradient descent. `lr`, `momentum`, `weight_decay` and `nesterov` are torch.optim.SGD's."""

    lr: float = 0.01
    _: KW_ONLY
    momentum: float = 0
    weight_decay: float = 0
    nesterov: bool = False


@dataclass(frozen=True)
class AdamW:
    """Adam with decoupled weight decay, as torch.optim.AdamW.

    `lr`, `eps` and `weight_decay` are the same there, and `beta1` and `beta2` are its betas.
    """

    lr: float = 1e-3
    _: KW_ONLY
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0.01


@dataclass(frozen=True)
class Adagrad:
    """For sparse tables, as torch.optim.Adagrad.

    `lr` and `eps` are the same there, and the sums of squares start at `initial_accumulator`.
    """

    lr: float = 0.01
    _: KW_ONLY
    initial_accumulator: float = 0
    eps: float = 1e-10


@dataclass(frozen=True)
class Adam:
    """For sparse tables, as torch.optim.SparseAdam: a row's moments move only when it has a gradient.

    `lr` and `eps` are the same there, and `beta1` and `beta2` are its betas.
    """

    lr: float = 1e-3
    _: KW_ONLY
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8


@dataclass(frozen=True)
class FTRL:
    """For sparse tables: FTRL-Proximal, with the alpha `lr` and with `beta`.

    `l1` makes weak weights exactly zero, and `l2` shrinks all.
    """

    lr: float = 0.1
    _: KW_ONLY
    beta: float = 1
    l1: float = 0
    l2: float = 0


@dataclass(frozen=True, kw_only=True)
class SparseOptions:
    """Describes rows of float32 under 64-bit keys, of which only those in use take memory."""

    width: int = 16
    """Floats in a row, from 1 to 4096."""
    optimizer: SGD | Adagrad | Adam | FTRL = Adagrad()
    """It touches only the rows that have a gradient, so SGD can have no momentum or weight decay."""
    initial_range: float = 0.01
    """A row starts uniformly within plus or minus this, as a function of `seed` and its key."""
    seed: int = 0
    """Decides how rows start."""
    admit_at: int = 1
    """A key gets a row with its n-th update. Until then it reads as it started, and takes only a counter."""
    max_age: int = 0
    """A key that has had no update for more than this many steps is forgotten. Zero means never."""
    max_shard_bytes: int = 0
    """An update that would make a shard larger raises OutOfMemory. Zero leaves the server's own limit."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The learning rate over time, as a share of the optimizer's."""

    warmup_steps: int = 0
    """The rate rises in a straight line over this many steps."""
    decay: Literal["none", "cosine"] = "none"
    """What follows: the full rate, or half a cosine wave down to zero."""
    total_steps: int | None = None
    """Where the decay reaches zero. `fit` fills in its own last step."""
