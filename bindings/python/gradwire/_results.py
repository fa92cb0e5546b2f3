"""What calls report. A Trainer's results are the same on every rank, unless they say otherwise."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class TrafficStats:
    """This rank's payload bytes."""

    sent_bytes: int
    """To peers and servers."""
    received_bytes: int
    """From them."""
    staged_bytes: int
    """Bytes that gradwire copied through a buffer of its own on their way to or from a peer."""


@dataclass(frozen=True)
class SparseCounts:
    """What a sparse table holds. Forgotten keys count until their memory is reused."""

    rows: int
    """Keys that have a row."""
    candidates: int
    """Keys that are not yet admitted."""
    bytes: int
    """Of keys, rows, optimizer state and index."""


@dataclass(frozen=True)
class Evaluation:
    """Means over all ranks' samples."""

    samples: int
    """How many there were."""
    loss: float
    """The mean loss."""
    metrics: dict[str, float]
    """Those of the `Loss` by name, and "auc" if it had predictions."""


@dataclass(frozen=True)
class StepResult:
    """One step over all ranks. With staleness, its samples, means and gradient are those of this rank."""

    step: int
    """Steps so far, this one included."""
    samples: int
    """Zero when every rank's batch was empty, in which case nothing happened."""
    loss: float
    """The mean over the step's samples, before the update."""
    metrics: dict[str, float]
    """Those of the `Loss` by name."""
    lr: float
    """The learning rate after the schedule."""
    skipped: bool
    """A gradient was not finite, so the weights were left alone."""
    gradient_norm: float | None
    """The averaged gradient's norm before clipping. Without clipping, only some steps measure it."""
    last_step: int | None
    """The step at which `fit` will end, if that is known."""
    stop_requested: bool
    """Some rank has called `request_stop` since the step before."""


@dataclass(frozen=True)
class EpochResult:
    """One pass over the training set."""

    epoch: int
    """Epochs so far, this one included."""
    train: Evaluation
    """Means over the epoch's steps, during which the weights moved."""
    test: Evaluation | None
    """The epoch's last weights on the test set, if there is one."""


@dataclass(frozen=True)
class WorkerUsage:
    """One worker's part in the steps. Evaluating and saving do not count."""

    rank: int
    """Among the workers."""
    host: str
    """Its host's name."""
    device: str
    """Such as "cpu" or "cuda:1"."""
    transport: str
    """What carries its gradients."""
    samples: int
    """Those that it has trained on."""
    seconds: float
    """The time of those steps."""
    data: float
    """The share of those seconds without a batch. The three shares add up to 1."""
    compute: float
    """The share spent on the loss, backward and the optimizer."""
    waiting: float
    """The share spent waiting for other processes."""


@dataclass(frozen=True)
class Usage:
    """Where a run's time goes. docs/observing.md says how it is measured and judged."""

    workers: list[WorkerUsage]
    """By rank."""
    bottleneck: Literal["unknown", "compute", "loader", "slow_worker", "network", "one_host"]
    """What keeps the run from being faster."""
    verdict: str
    """One sentence that names it, for people."""


@dataclass(frozen=True)
class FitResult:
    """How a call of `fit` ended."""

    steps: int
    """Steps so far, those before this call included."""
    loss: float
    """The mean training loss over the latest epoch, or as much of it as has run."""
    test: Evaluation | None
    """The final weights on the test set. None if there is none, or after a stop in mid-epoch."""
    samples_per_s: float
    """All ranks' samples over this rank's time for the steps, with their data loading."""
    stopped: bool
    """`request_stop` ended it early."""
    stop_requested: bool
    """Some rank called `request_stop`, even if too late to cut anything short."""
    usage: Usage
    """Where the time of this call's steps went."""
