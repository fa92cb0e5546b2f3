"""Update rules for dense parameters, and their rate over time."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SGD:
    """Stochastic gradient descent, as torch.optim.SGD."""

    lr: float = 0.01
    momentum: float = 0
    weight_decay: float = 0
    nesterov: bool = False


@dataclass(frozen=True)
class AdamW:
    """Adam with decoupled weight decay, as torch.optim.AdamW."""

    lr: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0.01


@dataclass(frozen=True)
class Schedule:
    """The learning rate over time, as a share of the optimizer's."""

    warmup_steps: int = 0
    """The rate rises in a straight line over this many steps."""
    decay: Literal["none", "cosine"] = "none"
    """What follows: the full rate, or half a cosine wave down to zero."""
    total_steps: int | None = None
    """Where the decay reaches zero. `fit` fills in its own last step."""
