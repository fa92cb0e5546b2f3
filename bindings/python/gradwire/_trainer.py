"""The Trainer."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from threading import Lock
from types import SimpleNamespace
from typing import Any, Literal, TypeAlias

from gradwire import _hosting, _native
from gradwire._data import Batch, ClickLog, Dataset, DataSplits, Fields, StoredDataset, batch_of, handles_of
from gradwire._errors import InvalidArgument
from gradwire._log import logger
from gradwire._module import Module, assemble
from gradwire._native import Communicator, DatasetHandle, DataStream, TensorHandle
from gradwire._optimizers import SGD, AdamW, Schedule
from gradwire._reader import Reader
from gradwire._results import EpochResult, Evaluation, FitResult, StepResult, TrafficStats, Usage
from gradwire._tensor import Tensor, TensorLike, handle_of
from gradwire._types import Device, Path

Data: TypeAlias = Dataset | Mapping[str, TensorLike] | DataStream

_UNBOUNDED_STALENESS = 2**63 - 1


@dataclass
class Loss:
    """What a loss function returns if it has more to say than the mean."""

    mean: Tensor
    """One element: the mean of the batch's terms."""
    weight: float | None = None
    """How many terms that is, such as unmasked tokens. The default is the number of samples."""
    _: KW_ONLY
    metrics: Mapping[str, TensorLike] = field(default_factory=dict)
    """Other means to report, such as "accuracy". They are averaged with the same weight."""
    predictions: tuple[TensorLike, TensorLike] | None = None
    """A binary classifier's scores and labels, both float32. They give an evaluation the metric "auc"."""


class Trainer:
    """Trains one model on all ranks of a communicator. All ranks make the same calls in the same order.

    An exception in a loss, dataset or callback ends the call on all ranks. It comes out as itself on the rank
    that raised it, and as a PeerError on the others. The weights are those of the last whole step, and the
    Trainer remains usable. docs/training.md has the details of every option.
    """

    def __init__(
        self,
        world: Communicator,
        model: Module,
        loss: Callable[[Batch], Tensor | Loss],
        optimizer: SGD | AdamW,
        *,
        out: Path | None = None,
        resume: bool = False,
        checkpoint_every: int = 0,
        config: Mapping[str, Any] | None = None,
        schedule: Schedule | None = None,
        clip_norm: float = 0,
        micro_batch: int = 0,
        seed: int = 0,
        max_skipped_steps: int = 10,
        threads: int = 0,
        device: Device | None = None,
        tf32: bool | None = None,
        bucket_bytes: int = 1 << 20,
        strategy: Literal["allreduce", "sharded", "ps"] = "allreduce",
        staleness: int | Literal["unbounded"] = 0,
        compression: Literal["none", "bf16", "int8"] = "none",
        precision: Literal["fp32", "bf16"] = "fp32",
        sync_batch_norm: bool = False,
        kept_checkpoints: int = 3,
        elastic: bool = False,
        min_workers: int = 1,
        reproducible: bool = False,
        balance: bool = False,
        trace: Path | None = None,
        trace_steps: int = 50,
        tensorboard: bool = True,
    ) -> None:
        """Gives every rank the weights and buffers of rank 0, or of its checkpoint.

        Args:
            world: The ranks. The Trainer works on a duplicate, so your own collectives do not disturb it.
            model: The parameters that it has now are trained.
            loss: Runs the model on a batch, which is never empty, and returns the mean of the samples' terms.
            optimizer: The update rule, and the rate before any schedule.
            out: Rank 0's folder for weights, metrics and checkpoints. With none, nothing is written.
            resume: Goes on from the checkpoint in `out`, if any. Without it, a run there is an error.
            checkpoint_every: Saves every so many steps, besides where `fit` does.
            config: Describes the model, and is saved as config.json. A run resumes only with an equal one.
            schedule: The learning rate over time.
            clip_norm: Scales the averaged gradient down to this norm if it is longer. Zero is off.
            micro_batch: The most samples that this rank runs at once. Zero is no limit.
            seed: Decides the order of the data, and gradwire's random numbers in the loss and the dataset.
            max_skipped_steps: So many steps in a row with a gradient that is not finite raise.
            threads: For this rank's ops. Zero shares the host's cores fairly among its ranks.
            device: "cpu", "cuda:N", "cuda" for the host's GPUs in turn, or "auto" for those if all ranks
                have one. The model moves there. If no rank gives one, it is where the model is.
            tf32: See `set_tf32`. By default the calling thread's setting counts.
            bucket_bytes: Gradients leave for the other ranks as soon as so many bytes of them are finished.
            strategy: Who keeps the optimizer's state and updates the weights: every rank, each rank its
                share, or the job's parameter servers.
            staleness: With "ps", how many steps a rank may run ahead of the slowest.
            compression: With "allreduce", how gradients travel between workers.
            precision: Of the products in the loss. Weights and gradients are float32 with either.
            sync_batch_norm: Batch norm takes its statistics over all ranks' samples. Not with staleness.
            kept_checkpoints: Older ones are removed. Resuming takes the newest that is not damaged.
            elastic: Trains on when workers are lost, and takes in new ones; see `Regrouped`. `world` must
                come from `init(elastic=True)`, and from now on stands for the job's newest era.
            min_workers: With fewer, an elastic run saves, and waits for new workers until the join timeout.
            reproducible: `fit` gives the same bits for any number of workers and threads, and any history of
                failures and resumes. `micro_batch` is then the same on all ranks and for the whole run.
            balance: In `fit`, a worker that is persistently slow gets a smaller share of the batch.
            trace: Rank 0 writes all ranks' ops and transfers to this file, as a timeline that Perfetto opens.
            trace_steps: How many steps that timeline has at most, from this Trainer's first.
            tensorboard: Writes the curves to `out` as TensorBoard's event files too.
        """
        if not isinstance(world, Communicator):
            raise InvalidArgument(f"Trainer: world must come from gradwire.init(), and is {world!r}")
        if not callable(loss):
            raise InvalidArgument(
                f"Trainer: the loss must be a function of a batch, not {type(loss).__name__}"
            )
        if not isinstance(schedule, Schedule | None):
            raise InvalidArgument(f"Trainer: schedule must be a gradwire.Schedule, not {schedule!r}")
        options = SimpleNamespace(
            out=out,
            resume=resume,
            checkpoint_every=checkpoint_every,
            config=json.dumps(dict(config or {})),
            schedule=schedule or Schedule(),
            clip_norm=clip_norm,
            micro_batch=micro_batch,
            seed=seed,
            max_skipped_steps=max_skipped_steps,
            threads=threads or _hosting.threads,
            device=None if device is None else str(device),
            tf32=tf32,
            bucket_bytes=bucket_bytes,
            strategy=strategy,
            staleness=_UNBOUNDED_STALENESS if staleness == "unbounded" else staleness,
            compression=compression,
            precision=precision,
            sync_batch_norm=sync_batch_norm,
            kept_checkpoints=kept_checkpoints,
            elastic=elastic,
            min_workers=min_workers,
            reproducible=reproducible,
            balance=balance,
            trace=trace,
            trace_steps=trace_steps,
            tensorboard=tensorboard,
        )
        self._readers_turn: Lock | None = None  # during a fit, whose callbacks may evaluate
        self._loss = partial(_run_loss, loss)
        self._handle = _native.make_trainer(world, assemble(model), optimizer, options)
        if why_cpu := self._handle.why_cpu():
            logger.info("training on the CPU: %s", why_cpu)

    def fit(
        self,
        train: Data | DataSplits | ClickLog,
        test: Data | None = None,
        *,
        epochs: int = 1,
        steps: int | None = None,
        batch: int = 128,
        on_step: Callable[[StepResult], object] | None = None,
        on_epoch: Callable[[EpochResult], object] | None = None,
    ) -> FitResult:
        """Trains on shuffled batches. After each epoch it saves, and evaluates on `test` if there is one.

        Args:
            train: A Dataset, a dict of arrays with the samples along their first axis, or what `open_dataset`
                or `open_click_log` returns, which brings its own test set.
            test: A Dataset or such a dict.
            epochs: Where to end, counted from the start of the run, across resumes and calls of `fit`.
            steps: Ends at this step instead, however many epochs that takes.
            batch: Samples in a step, over all ranks.
            on_step: Runs on every rank. It may call `request_stop` on any, and `evaluate` and `save` on all.
            on_epoch: The same after each epoch.
        """
        if isinstance(train, DataSplits | ClickLog):
            test = train.test if test is None else test
            train = train.train
        if test is not None and isinstance(train, DataStream) != isinstance(test, DataStream):
            raise InvalidArgument("fit: the training and test data must both be a click log's, or neither")
        for name, callback in ("on_step", on_step), ("on_epoch", on_epoch):
            if callback is not None and not callable(callback):
                raise InvalidArgument(f"fit: {name} must be a function, not {type(callback).__name__}")
        options = SimpleNamespace(epochs=epochs, steps=steps, batch=batch, on_step=on_step, on_epoch=on_epoch)
        with ExitStack() as readers:
            # Each fit has its own, since a reader that hangs is left behind with it.
            readers.callback(setattr, self, "_readers_turn", self._readers_turn)
            self._readers_turn = turn = Lock()
            sources = (
                _source("fit", train, readers, turn),
                None if test is None else _source("fit", test, readers, turn),
            )
            return self._handle.fit(self._loss, *sources, options)

    def step(self, batch: "Fields | None") -> StepResult:
        """One update from this rank's share of a batch: a dict of arrays, or a pair of "x" and "y".

        A rank that has run out of data passes None until the result has no samples.
        """
        return self._handle.step(self._loss, {} if batch is None else handles_of(batch))

    def evaluate(self, data: Data, *, batch: int = 128) -> Evaluation:
        """The loss and metrics without dropout. The ranks share the work, and each sample counts once."""
        with ExitStack() as readers:
            source = _source("evaluate", data, readers, self._readers_turn or Lock())
            return self._handle.evaluate(self._loss, source, SimpleNamespace(batch=batch))

    def usage(self) -> Usage:
        """Where the time of a loop of your own has gone, since the last `usage` or `fit`.

        The time between its steps counts as data. All ranks call it together.
        """
        return self._handle.usage()

    def save(self) -> None:
        """Writes the weights and a checkpoint to `out`."""
        self._handle.save()

    def synchronize(self) -> None:
        """With staleness, waits for all ranks' steps and gives them the same weights. Call it last."""
        self._handle.synchronize()

    def request_stop(self) -> None:
        """Makes `fit` save and return on all ranks. Any one rank, thread or signal handler may call it."""
        self._handle.request_stop()

    def close(self) -> None:
        """Frees the optimizer's state, and `out` for another Trainer. It does not save. The weights stay."""
        self._handle.close()

    def __enter__(self) -> "Trainer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def steps(self) -> int:
        """Steps so far, those before a resume included."""
        return self._handle.steps()

    @property
    def threads(self) -> int:
        """The number of threads that this rank's ops use."""
        return self._handle.threads()

    @property
    def device(self) -> str:
        """Where this rank trains."""
        return self._handle.device()

    @property
    def transport(self) -> str:
        """What carries its gradients."""
        return self._handle.transport()

    @property
    def pushed_bytes(self) -> int:
        """The bytes of gradients that all ranks together have sent to servers."""
        return self._handle.pushed_bytes()

    def traffic(self) -> TrafficStats:
        """What this rank has sent and received for this Trainer, to and from servers too."""
        return self._handle.traffic()


def score_checkpoints(
    run: Path,
    model: Module,
    loss: Callable[[Batch], Tensor | Loss],
    data: Data,
    *,
    batch: int = 128,
    on_score: Callable[[int, Evaluation], object] | None = None,
    timeout: float | None = None,
    config: Mapping[str, Any] | None = None,
    threads: int = 0,
    device: Device | None = None,
    precision: Literal["fp32", "bf16"] = "fp32",
) -> None:
    """The work of a process whose role is "evaluator": scores each checkpoint of a run once, as it appears.

    It adds a row for each to `run`/scores.jsonl, and returns when the run's Trainer has been closed without
    a failure. It meets no other process.

    Args:
        run: That Trainer's `out`, which need not exist yet.
        model: Takes each checkpoint's weights in turn.
        loss: As for a Trainer.
        data: What to evaluate on.
        batch: Samples at a time.
        on_score: Gets each checkpoint's step and means.
        timeout: After so many seconds with no sign of the run, it raises Timeout. The default is the stall
            timeout.
        config: If given, a checkpoint with another config is an error.
        threads: For the ops. Zero takes all cores.
        device: Where to compute. By default, where the model is.
        precision: Of the products in the loss.
    """
    for name, function in ("the loss", loss), ("on_score", on_score or loss):
        if not callable(function):
            raise InvalidArgument(
                f"score_checkpoints: {name} must be a function, not {type(function).__name__}"
            )
    options = SimpleNamespace(
        run=run,
        batch=batch,
        on_score=on_score,
        timeout=timeout,
        config=None if config is None else json.dumps(dict(config)),
        threads=threads,
        device=device,
        precision=precision,
    )
    with ExitStack() as readers:
        source = _source("score_checkpoints", data, readers, Lock())
        _native.score_checkpoints(assemble(model), partial(_run_loss, loss), source, options)


def _source(call: str, data: Any, readers: ExitStack, turn: Lock) -> DatasetHandle | DataStream:  # noqa: ANN401
    if isinstance(data, DataStream):
        return data
    if isinstance(data, StoredDataset):
        return data._handle
    if isinstance(data, Mapping) and isinstance(next(iter(data), ""), str):
        return _native.memory_dataset(handles_of(data))
    if not hasattr(data, "__len__") or not hasattr(data, "__getitem__"):
        raise InvalidArgument(
            f"{call}: a dataset needs __len__ and __getitem__, which {type(data).__name__} lacks"
        )
    return _native.python_dataset(readers.enter_context(closing(Reader(data, turn))))


def _run_loss(
    function: Callable[[Batch], Tensor | Loss], fields: dict[str, TensorHandle]
) -> tuple[object, ...]:
    result = function(batch_of(fields))
    loss = result if isinstance(result, Loss) else Loss(result)
    if not isinstance(loss.mean, Tensor):
        kind = type(loss.mean)
        raise InvalidArgument(
            f"the loss must be a gradwire.Tensor, and is {kind.__module__}.{kind.__qualname__}"
        )
    weight = None if loss.weight is None else float(loss.weight)
    scores, labels = (None, None) if loss.predictions is None else map(handle_of, loss.predictions)
    return loss.mean._handle, weight, handles_of(loss.metrics), scores, labels
