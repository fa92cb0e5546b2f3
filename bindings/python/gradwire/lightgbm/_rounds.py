"""Runs the caller's functions so that all ranks go on, stop or raise in the same round."""

from collections.abc import Callable, Sequence
from typing import Any

from lightgbm import Dataset, EarlyStopException
from lightgbm.callback import CallbackEnv

from gradwire.lightgbm._metrics import SharedMetrics
from gradwire.lightgbm._shards import check_binned
from gradwire.lightgbm._team import Team

Callback = Callable[[CallbackEnv], object]
#: An objective or a metric, from predictions and their Dataset.
Judge = Callable[[Any, Dataset], Any]


def shared_objective(team: Team, objective: Judge) -> Judge:
    def call(predictions: object, dataset: Dataset) -> object:
        with team.holding("the objective"):
            gradients = objective(predictions, dataset)
        team.share()
        return gradients

    return call


def held_metric(team: Team, metric: Judge) -> Judge:
    def call(predictions: object, dataset: Dataset) -> object:
        with team.holding("a metric"):
            return metric(predictions, dataset)
        return []

    return call


def shared_callbacks(team: Team, callbacks: Sequence[Callback]) -> list[Callback]:
    """Two callbacks in the place of the caller's, which may differ from rank to rank."""
    # As in LightGBM, those without an order come first.
    ordered = sorted(callbacks, key=lambda callback: getattr(callback, "order", -1))
    early = [callback for callback in ordered if getattr(callback, "before_iteration", False)]
    return [_BeforeRound(team, early), _AfterRound(team, [each for each in ordered if each not in early])]


class _BeforeRound:
    before_iteration = True

    def __init__(self, team: Team, callbacks: Sequence[Callback]) -> None:
        self._team, self._callbacks = team, callbacks

    def __call__(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            check_binned(self._team, env.model)
        with self._team.holding("a callback"):
            for callback in self._callbacks:
                callback(env)
        self._team.share()


class _AfterRound:
    """Comes before LightGBM's own callback for `early_stopping_round`, which so sees shared metrics."""

    def __init__(self, team: Team, callbacks: Sequence[Callback]) -> None:
        self._team, self._callbacks = team, callbacks

    def __call__(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            datasets = dict(zip(env.model.name_valid_sets, env.model.valid_sets, strict=True))
            self._metrics = SharedMetrics(
                self._team, datasets | {env.model._train_data_name: env.model.train_set}
            )
        results = env.evaluation_result_list
        results[:] = self._metrics.combine(results)

        stop = None
        with self._team.holding("a callback"):
            stop = self._run_callbacks(env)
        for wish in self._team.share(stop):
            if wish:
                raise EarlyStopException(*wish)

    def _run_callbacks(self, env: CallbackEnv) -> tuple[int, list[object]] | None:
        try:
            for callback in self._callbacks:
                callback(env)
        except EarlyStopException as stop:
            scores = [(str(a), str(b), float(value), bool(up)) for a, b, value, up, *_ in stop.best_score]
            return int(stop.best_iteration), [*scores]
        return None
