"""Turns the ranks' metrics into those of all their rows."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from lightgbm import Dataset

from gradwire import Mismatch
from gradwire.lightgbm._team import NAME, Team

#: The dataset's name, the metric's, its value, and whether more is better.
Result = tuple[str, str, float, bool]


class SharedMetrics:
    def __init__(self, team: Team, datasets: Mapping[str, Dataset]) -> None:
        self._team = team
        self._weight = cache(lambda dataset, metric: _weight_of(datasets[dataset], metric))

    def combine(self, own: Sequence[Result]) -> list[Result]:
        """The same bits on all ranks, so that they stop in the same round."""
        report = None
        with self._team.holding("a metric"):
            report = {
                "names": [f"{dataset}'s {metric}" for dataset, metric, _, _ in own],
                "directions": [bool(maximize) for _, _, _, maximize in own],
                "values": [float(value) for _, _, value, _ in own],
                "weights": [self._weight(dataset, metric) for dataset, metric, _, _ in own],
            }
        reports = self._team.share(report)
        for rank, other in enumerate(reports):
            if any(other[part] != reports[0][part] for part in ("names", "directions")):
                difference = f"rank 0 has {reports[0]['names']}, and rank {rank} {other['names']}"
                raise self._team.settle(Mismatch(f"{NAME}: metrics or their directions differ: {difference}"))
        values, weights = (np.array([other[part] for other in reports]).T for part in ("values", "weights"))
        return [
            _with_value(result, _combined(result[1], values[place], weights[place]))
            for place, result in enumerate(own)
        ]


def _with_value(result: Result, value: float) -> Result:
    """From LightGBM 4.7 on it is a named tuple, whose `_replace` fails."""
    fields = (result[0], result[1], value, result[3])
    kind: Any = type(result)
    return fields if kind is tuple else kind(*fields)


def _combined(metric: str, values: np.ndarray, weights: np.ndarray) -> float:
    if metric == "gamma_deviance":  # LightGBM reports its sum
        return float(values.sum())
    shares = weights / weights.sum() if weights.any() else np.full(len(values), 1 / len(values))
    return float(np.sqrt(shares @ values**2) if metric == "rmse" else shares @ values)


def _weight_of(dataset: Dataset, metric: str) -> float:
    """What LightGBM divided the metric's sum by."""
    given = dataset.get_weight()
    weights = np.ones(dataset.num_data()) if given is None else np.asarray(given, np.float64)
    if metric.startswith(("ndcg@", "map@")) and dataset.get_group() is not None:
        sizes = np.asarray(dataset.get_group(), np.int64)
        return float((weights / np.repeat(sizes, sizes)).sum())
    if metric == "cross_entropy_lambda":
        return float(len(weights))
    if metric in ("auc", "average_precision"):
        positive = np.asarray(dataset.get_label()) > 0
        return float(weights[positive].sum() * (weights[~positive].sum() if metric == "auc" else 1))
    return float(weights.sum())
