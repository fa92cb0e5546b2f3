"""The Params that the estimator hands on to its model."""

import math
from collections.abc import Callable
from typing import Any

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasSeed, HasWeightCol
from pyspark.sql import DataFrame

from gradwire._errors import InvalidArgument
from gradwire.spark._run import MOST_WORKERS

# ruff: noqa: ANN401


def _param(
    name: str, doc: str, convert: Callable[[Any], Any], rule: str, holds: Callable[[Any], bool]
) -> Any:
    def checked(value: object) -> Any:
        if not holds(converted := convert(value)):
            raise InvalidArgument(f"{name} is {value!r}, and must be {rule}")
        return converted

    return Param(Params._dummy(), name, f"{doc} ({rule})", typeConverter=checked)


class MLPParams(HasSeed, HasWeightCol):
    hiddenLayers = _param(
        "hiddenLayers",
        "widths of the layers between the features and the classes",
        TypeConverters.toListInt,
        "each at least 1",
        lambda widths: all(width >= 1 for width in widths),
    )
    epochs = _param("epochs", "passes over the rows", TypeConverters.toInt, "at least 1", lambda n: n >= 1)
    batchSize = _param(
        "batchSize", "rows in a step, over all workers", TypeConverters.toInt, "at least 1", lambda n: n >= 1
    )
    learningRate = _param(
        "learningRate",
        "AdamW's first rate, which falls to 0 along a cosine",
        TypeConverters.toFloat,
        "above 0",
        lambda rate: 0 < rate < math.inf,
    )
    weightDecay = _param(
        "weightDecay",
        "AdamW's weight decay",
        TypeConverters.toFloat,
        "at least 0",
        lambda x: 0 <= x < math.inf,
    )
    numWorkers = _param(
        "numWorkers",
        "tasks that train together, or 0 for one on each executor",
        TypeConverters.toInt,
        f"from 0 to {MOST_WORKERS}",
        lambda n: 0 <= n <= MOST_WORKERS,
    )
    device = _param(
        "device",
        "where to train",
        TypeConverters.toString,
        "auto, cpu or cuda",
        lambda name: name in ("auto", "cpu", "cuda"),
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(
            hiddenLayers=[128],
            epochs=10,
            batchSize=128,
            learningRate=3e-3,
            weightDecay=0.01,
            numWorkers=0,
            device="auto",
            seed=0,
        )

    def getHiddenLayers(self) -> list[int]:
        """The value of `hiddenLayers`, or its default."""
        return list(self.getOrDefault(self.hiddenLayers))

    def getEpochs(self) -> int:
        """The value of `epochs`, or its default."""
        return int(self.getOrDefault(self.epochs))

    def getBatchSize(self) -> int:
        """The value of `batchSize`, or its default."""
        return int(self.getOrDefault(self.batchSize))

    def getLearningRate(self) -> float:
        """The value of `learningRate`, or its default."""
        return float(self.getOrDefault(self.learningRate))

    def getWeightDecay(self) -> float:
        """The value of `weightDecay`, or its default."""
        return float(self.getOrDefault(self.weightDecay))

    def getNumWorkers(self) -> int:
        """The value of `numWorkers`, or its default."""
        return int(self.getOrDefault(self.numWorkers))

    def getDevice(self) -> str:
        """The value of `device`, or its default."""
        return str(self.getOrDefault(self.device))

    def _check_outputs(self, dataset: DataFrame) -> None:
        """An empty name leaves its column out."""
        names = self.getRawPredictionCol(), self.getProbabilityCol(), self.getPredictionCol()
        taken = [name.lower() for name in dataset.columns]
        for name in filter(None, names):
            if name.lower() in taken:
                raise InvalidArgument(f"the output column {name!r} already exists")
            taken.append(name.lower())
