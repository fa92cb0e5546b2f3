"""The estimator's model."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import TaskContext
from pyspark.ml.classification import ProbabilisticClassificationModel
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import DenseVector, Vector
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame, functions

from gradwire._errors import InvalidArgument
from gradwire.spark import _cluster, _frames
from gradwire.spark._features import FIELDS, features_of
from gradwire.spark._network import Weights
from gradwire.spark._params import MLPParams
from gradwire.spark._saving import ModelReader, ModelWriter
from gradwire.spark._scoring import Scorer, Scores
from gradwire.spark._training import TrainingSummary


class MLPClassificationModel(ProbabilisticClassificationModel, MLPParams, MLReadable, MLWritable):
    """What `MLPClassifier.fit` returns. It predicts on the CPU.

    Its `summary` tells how it was trained, and is None for a model that was loaded.
    """

    __module__ = "gradwire.spark"  # saved pipelines name it

    def __init__(
        self, layers: Sequence[int], weights: Weights, summary: TrainingSummary | None = None
    ) -> None:
        super().__init__()
        self._layers = list(layers)
        self._weights = weights
        self.summary = summary

    @property
    def numFeatures(self) -> int:
        """The length of a row's features."""
        return self._layers[0]

    @property
    def numClasses(self) -> int:
        """The number of classes."""
        return self._layers[-1]

    def predict(self, value: Vector) -> float:
        """One row's class, computed on the driver."""
        return float(self._score(value).prediction[0])

    def predictRaw(self, value: Vector) -> Vector:
        """One row's logits."""
        return DenseVector(self._score(value).raw[0])

    def predictProbability(self, value: Vector) -> Vector:
        """One row's probability of each class."""
        return DenseVector(self._score(value).probability[0])

    def write(self) -> MLWriter:
        return ModelWriter(self, self._layers, self._weights)

    @classmethod
    def read(cls) -> MLReader:
        return ModelReader(cls)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        _cluster.refuse_connect(dataset.sparkSession)
        self._check_outputs(dataset)
        layers, weights, thresholds = self._layers, self._weights, self._thresholds()
        column = self.getFeaturesCol()

        def score(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            scorer = Scorer(layers, weights, TaskContext.get().cpus())
            for batch in batches:
                rows = pa.RecordBatch.from_pandas(batch, pa.schema(FIELDS), preserve_index=False, nthreads=1)
                raw, probability, prediction = scorer.score(features_of(rows, column), thresholds)
                yield pd.DataFrame(
                    {"raw": list(raw), "probability": list(probability), "prediction": prediction}
                )

        udf = functions.pandas_udf(score, "raw array<double>, probability array<double>, prediction double")
        scores = udf(functions.struct(*_frames.feature_columns(dataset, column)))
        outputs = {
            self.getRawPredictionCol(): array_to_vector(scores["raw"]),
            self.getProbabilityCol(): array_to_vector(scores["probability"]),
            self.getPredictionCol(): scores["prediction"],
        }
        return dataset.withColumns({name: output for name, output in outputs.items() if name})

    def _thresholds(self) -> list[float] | None:
        if not self.isDefined(self.thresholds):
            return None
        thresholds: list[float] = self.getThresholds()
        if (
            len(thresholds) != self.numClasses
            or not all(t >= 0 for t in thresholds)
            or thresholds.count(0) > 1
        ):
            raise InvalidArgument(
                f"thresholds is {thresholds}, and must have a number above 0 for each of {self.numClasses} "
                "classes. One of them may be 0"
            )
        return thresholds

    def _score(self, value: Vector) -> Scores:
        values = np.asarray(value.toArray() if isinstance(value, Vector) else value, np.float32)
        row = pa.RecordBatch.from_pylist([{"values": values}], pa.schema(FIELDS))
        scorer = Scorer(self._layers, self._weights, threads=1)
        return scorer.score(features_of(row, self.getFeaturesCol()), self._thresholds())
